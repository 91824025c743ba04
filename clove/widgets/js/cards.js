// Draws one card for each box of the layout, and keeps its rows true to the current step.

/** @import { Box, Card, Row, View } from "./types.js" */

import { button, div, span } from "./dom.js";

/** @param {Card} card */
export function title(card) {
  return card.expression ? `${card.name} = ${card.expression}` : card.name;
}

/**
 * @param {View} view
 * @param {Box} box
 * @param {Record<string, Row>} rows
 */
function createCard(view, box, rows) {
  const { story, host, timeline } = view;
  const card = story.cards[box.card];
  const turn = timeline.turns.get(box.card);
  const heading = div(
    "clove-heading",
    span("clove-title", span("clove-name", card.name), card.expression && ` = ${card.expression}`),
    span("clove-turn", card.kind === "leaf" ? "leaf" : String(turn ?? "")),
  );
  const body = div("clove-rows");
  const element = button(
    { class: `clove-card clove-${card.kind}`, "data-name": card.name, title: title(card) },
    () => {
      host.set("selected", box.card);
      view.commands["show Inspect"]?.();
    },
    heading,
    body,
  );
  element.style.cssText = `left: ${box.x}px; top: ${box.y}px; width: ${box.width}px; height: ${box.height}px`;

  let drawn = "";
  view.follow(["position", "selected"], () => {
    const position = host.get("position");
    const current = timeline.current(position) === box.card;
    const { array, partial } = timeline.gradient(box.card, position);
    element.classList.toggle("clove-current", current);
    element.classList.toggle("clove-done", timeline.hasRun(box.card, position));
    element.classList.toggle("clove-selected", host.get("selected") === box.card);
    element.classList.toggle("clove-failed", current && Boolean(story.steps[position - 1]?.error));
    // One Tab stop for all cards; the up and down arrows move among them.
    element.tabIndex = current ? 0 : -1;

    // A step changes a few cards out of hundreds, so the rest keep their elements.
    const awaited = timeline.awaited(box.card, position).length;
    const state = String([array, partial, awaited, timeline.savedState(box.card, position)]);
    if (state === drawn) return;
    drawn = state;
    body.replaceChildren(
      ...box.rows.map(([name, height]) => {
        const { label, content } = rows[name](view, box.card, position);
        const row = div("clove-row", span("clove-label", label), div("clove-content", ...content));
        row.dataset.row = name;
        row.style.height = `${height}px`;
        return row;
      }),
    );
  });
  return element;
}

/**
 * @param {View} view
 * @param {Record<string, Row>} rows
 */
export function createCards(view, rows) {
  const cards = view.layout.boxes.map((box) => createCard(view, box, rows));
  /** @param {number} offset */
  const moveFocus = (offset) => {
    const focused = cards.findIndex((card) => card.matches(":focus"));
    const next =
      focused < 0
        ? cards.find((card) => card.tabIndex === 0)
        : cards.at((focused + offset) % cards.length);
    next?.focus({ preventScroll: true });
  };
  view.commands.previousCard = () => moveFocus(-1);
  view.commands.nextCard = () => moveFocus(1);
  return cards;
}
