// The parts that make up the stepper. A new row, control or panel is one module and one line here.

import { inspectPanel } from "./panels/inspect.js";
import { rulePanel } from "./panels/rule.js";
import { sourcePanel } from "./panels/source.js";
import { gradientRow, sumRow } from "./rows/gradient.js";
import { savedRow } from "./rows/saved.js";
import { valueRow } from "./rows/value.js";
import { toggles } from "./toolbar/toggles.js";
import { transport } from "./toolbar/transport.js";
import { zoom } from "./toolbar/zoom.js";

export const STEPPER = {
  toolbar: [transport, toggles, zoom],
  rows: { value: valueRow, gradient: gradientRow, sum: sumRow, saved: savedRow },
  panels: [[rulePanel, inspectPanel], [sourcePanel]],
  keys: {
    ArrowRight: "step",
    ArrowLeft: "back",
    ArrowUp: "previousCard",
    ArrowDown: "nextCard",
    Home: "start",
    End: "end",
    Escape: "deselect",
    p: "play",
    f: "fit",
    v: "values",
    s: "saved",
    g: "grads",
    "+": "zoomIn",
    "=": "zoomIn",
    "-": "zoomOut",
  },
};
