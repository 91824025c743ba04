// The row of a card that a backward pass recorded: it names the card whose rule that was.

/** @import { Row } from "../types.js" */

import { span } from "../dom.js";

/** @type {Row} */
export const derivedRow = (view, card) => {
  const { of = "", card: origin = null } = view.story.cards[card].derived ?? {};
  const chip = span("clove-chip clove-rule-of", of);
  if (origin !== null) {
    chip.title = `Go to ${of}`;
    chip.addEventListener("click", (event) => {
      event.stopPropagation();
      view.reveal(view.story.cards[origin].node);
    });
  }
  return { label: "rule of", content: [chip] };
};
