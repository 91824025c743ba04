// The row of a closed group's card that says what is folded into it.

/** @import { Row } from "../types.js" */

import { div } from "../dom.js";

/** @type {Row} */
export const contentsRow = ({ story }, card) => {
  const { size = "", operations = "" } = story.cards[card].group ?? {};
  return { label: "", content: [div("", size), div("clove-kinds", operations)] };
};
