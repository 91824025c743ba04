// Colours the edges by the size of their gradients, for as long as some panel is open.

/** @import { Panel } from "./types.js" */

import { flowColour } from "./analysis/index.js";

/**
 * @param {Panel} panel
 * @returns {Panel}
 */
export function tintingEdges(panel) {
  return {
    ...panel,
    create(view) {
      Promise.all([view.analysis(), view.extra("magnitudes")]).then(
        ([analysis, sizes]) => {
          if (view.signal.aborted) return;
          view.setTint((node) => (sizes[node] === null ? "" : flowColour(analysis, sizes[node])));
        },
        (error) => view.say(error.message),
      );
      view.signal.addEventListener("abort", () => view.setTint(null));
      return panel.create(view);
    },
  };
}
