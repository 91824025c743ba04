// The user's own code, with the expression behind the current card marked.

/** @import { Panel, Span, Story } from "../types.js" */

import { div, html, span } from "../dom.js";

const CONTEXT = 4;

/**
 * @param {string} text
 * @param {number} number
 * @param {Span} marked
 */
function line(text, number, { start, end }) {
  const gutter = span("clove-gutter", String(number));
  if (number < start[0] || number > end[0])
    return div("clove-line", gutter, html("code", {}, text));
  // Columns count characters as Python does, where JavaScript would count an emoji as two.
  const characters = [...text];
  const from = number === start[0] ? start[1] : text.length - text.trimStart().length;
  const to = number === end[0] ? end[1] : characters.length;
  const [before, inside, after] = [[0, from], [from, to], [to]].map((range) =>
    characters.slice(...range).join(""),
  );
  return div(
    "clove-line clove-here",
    gutter,
    html("code", {}, before, html("mark", {}, inside), after),
  );
}

/**
 * @param {Story} story
 * @param {Span | null} marked
 */
function listing(story, marked) {
  if (!marked) return [html("p", { class: "clove-note" }, "Python has no source for this line.")];
  const { label, lines } = story.sources[marked.source];
  const near = Object.entries(lines).filter(
    ([number]) =>
      Number(number) >= marked.start[0] - CONTEXT && Number(number) <= marked.end[0] + CONTEXT,
  );
  return [
    div("clove-file", label),
    ...near.map(([number, text]) => line(text, Number(number), marked)),
  ];
}

/** @type {Panel} */
export const sourcePanel = {
  title: "Source",
  create({ story, host, timeline, follow }) {
    const element = div("clove-source");
    /** @param {number | null} card */
    const show = (card) => {
      const { span } = story.cards[card ?? timeline.current(host.get("position"))];
      element.replaceChildren(...listing(story, span));
    };
    follow(["selected"], () => show(host.get("selected")));
    follow(["position"], () => show(null));
    return element;
  },
};
