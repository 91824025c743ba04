// The switches that show or hide values, saved values and gradients.

/** @import { View } from "../types.js" */

import { button, div } from "../dom.js";

/** @param {View} view */
export function toggles({ host, commands, follow }) {
  const switches = /** @type {const} */ (["values", "saved", "grads"]).map((name) => {
    const key = /** @type {const} */ (`show_${name}`);
    commands[name] = () => host.set(key, !host.get(key));
    const attributes = {
      "data-shows": name,
      title: `Show or hide ${name} (${name[0].toUpperCase()})`,
    };
    const element = button(attributes, commands[name], name);
    follow([key], () => {
      element.ariaPressed = String(host.get(key));
    });
    return element;
  });
  return div("clove-group clove-joined", ...switches);
}
