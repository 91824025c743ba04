// Plots the loss after each step of descent.

/** @import { Descent, Panel } from "../types.js" */

import { chart, label } from "../analysis/frame.js";
import { div, html, svg } from "../dom.js";

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [128, 10, 22, 66, 12];
const MOST_DOTS = 60;

/** @param {number} loss */
const short = (loss) => {
  const plain = loss === 0 || (Math.abs(loss) >= 1e-3 && Math.abs(loss) < 1e5);
  return plain ? String(Number(loss.toPrecision(4))) : loss.toExponential(2).replace("+", "");
};

/**
 * @param {Descent} descent
 * @param {number} width
 */
function plot({ losses, first }, width) {
  const points = losses
    .map((text, step) => ({ step, loss: Number(text) }))
    .filter(({ loss }) => Number.isFinite(loss));
  if (points.length === 0) return [];
  const heights = points.map(({ loss }) => loss);
  const [low, high] = [Math.min(...heights), Math.max(...heights)];
  const steps = Math.max(5, losses.length - 1);
  const x = (/** @type {number} */ step) => LEFT + (step / steps) * (width - LEFT - RIGHT);
  const y = (/** @type {number} */ loss) =>
    TOP + (high > low ? (high - loss) / (high - low) : 0) * (HEIGHT - TOP - BOTTOM);
  const path = points.map(({ step, loss }) => `${x(step)} ${y(loss)}`).join("L");
  const dotted = points.length > MOST_DOTS ? points.slice(-1) : points;
  return [
    svg("path", { class: "clove-axes", d: `M${LEFT} ${TOP}V${HEIGHT - BOTTOM}H${width - RIGHT}` }),
    ...[...new Set([high, low])].map((loss) => label(LEFT - 8, y(loss) + 4, "end", short(loss))),
    label(LEFT, HEIGHT - 5, "middle", String(first)),
    label(x(steps / 2), HEIGHT - 5, "middle", "steps of descent"),
    label(width - RIGHT, HEIGHT - 5, "end", String(first + steps)),
    svg("path", { class: "clove-curve", d: `M${path}` }),
    ...dotted.map(({ step, loss }) => svg("circle", { cx: x(step), cy: y(loss), r: 3.5 })),
  ];
}

/** @param {Descent} descent */
function remark({ losses, first }) {
  const [steps, text] = [first + losses.length - 1, losses.at(-1) ?? ""];
  const loss = Number.isFinite(Number(text)) ? short(Number(text)) : text;
  if (steps === 0) return `The loss is ${loss}. Press descend to take a step.`;
  const rose = Number(text) > Number(losses.at(-2)) ? " It rose: try a smaller rate." : "";
  return `The loss is ${loss} after ${steps} ${steps === 1 ? "step" : "steps"}.${rose}`;
}

/** @type {Panel} */
export const lossPanel = {
  title: "Loss",
  create(view) {
    const element = div("clove-descent");
    view.extra("descent").then((descent) => {
      const attributes = {
        role: "img",
        tabindex: -1,
        height: HEIGHT,
        "aria-label": "Loss by step",
      };
      element.append(
        chart(view, attributes, (width) => plot(descent, width)),
        html("p", { class: "clove-note" }, remark(descent)),
      );
    });
    return element;
  },
};
