// The row of a card that shows what the forward pass computed.

/** @import { Row } from "../types.js" */

import { glance } from "../arrays.js";
import { span } from "../dom.js";

/** @type {Row} */
export const valueRow = ({ story }, card) => {
  const { value } = story.cards[card];
  const shown =
    value === null ? span("clove-absent", "not kept") : glance(story.arrays[value], "value");
  return { label: "value", content: [shown] };
};
