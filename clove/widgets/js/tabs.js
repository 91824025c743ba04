// A set of panels, one showing at a time. Only that one exists, so the others cost nothing per step.

/** @import { Panel, View } from "./types.js" */

import { button, div, html } from "./dom.js";
import { within } from "./view.js";

/**
 * @param {View} view
 * @param {Panel[]} panels
 */
export function createTabs(view, panels) {
  const body = html("div", { class: "clove-panel", role: "tabpanel" });
  let life = new AbortController();

  /** @param {Panel} panel */
  const show = (panel) => {
    if (body.ariaLabel === panel.title) return;
    life.abort();
    life = new AbortController();
    tabs.forEach((tab, index) => {
      tab.ariaSelected = String(panels[index] === panel);
    });
    body.ariaLabel = panel.title;
    body.replaceChildren(panel.create(within(view, life.signal)));
  };
  const tabs = panels.map((panel) => button({ role: "tab" }, () => show(panel), panel.title));

  for (const panel of panels) {
    view.commands[`show ${panel.title}`] = () => show(panel);
    for (const key of panel.raisedBy ?? []) {
      view.host.watch(
        key,
        () => show(view.host.get(key) === null ? panels[0] : panel),
        view.signal,
      );
    }
  }
  show(panels[0]);
  return div("clove-tabs", html("div", { role: "tablist" }, ...tabs), body);
}
