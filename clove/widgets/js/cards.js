// Draws one card for each box of the layout, and keeps its rows true to the current step.

/** @import { Box, Card, Row, View } from "./types.js" */

import { button, div, icon, span } from "./dom.js";
import { shadeOf } from "./lineage.js";
import { openGroup } from "./navigation.js";
import { derivedRow } from "./rows/derived.js";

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
  const badge = card.new ? "new" : card.kind === "leaf" ? "leaf" : String(turn ?? "");
  const heading = div(
    "clove-title-bar",
    span("clove-title", span("clove-name", card.name), card.expression && ` = ${card.expression}`),
    card.group ? span("clove-turn", icon("M4 8h8M8 4v8")) : span("clove-turn", badge),
  );
  const body = div("clove-rows");
  const element = button(
    {
      class: `clove-card clove-${card.kind === "group" ? "operation" : card.kind}`,
      "data-name": card.name,
      title: card.group ? `Open ${card.name}` : title(card),
    },
    () => {
      if (card.group) return openGroup(view, box.card);
      host.set("selected", card.node);
      view.commands["show Inspect"]?.();
    },
    heading,
    body,
  );
  element.style.cssText = `left: ${box.x}px; top: ${box.y}px; width: ${box.width}px; height: ${box.height}px`;

  element.classList.toggle("clove-closed", card.group !== null);
  element.classList.toggle("clove-new", Boolean(card.new));
  if (card.derived) element.dataset.order = shadeOf(card.derived.order);
  view.follow(["breakpoints"], () => {
    const end = turn ?? 0;
    const start = timeline.stops.findLast((stop) => stop < end) ?? 0;
    const marked = host.get("breakpoints").some((each) => start < each && each <= end);
    element.classList.toggle("clove-breakpoint", marked);
  });

  view.follow(["position", "selected"], () => {
    const position = host.get("position");
    const current = timeline.current(position) === box.card;
    element.classList.toggle("clove-current", current && story.mode !== "present");
    element.classList.toggle("clove-done", timeline.hasRun(box.card, position));
    element.classList.toggle("clove-selected", !card.group && host.get("selected") === card.node);
    element.classList.toggle("clove-failed", current && Boolean(timeline.step(position)?.error));
    // One Tab stop for all cards; the up and down arrows move among them.
    if (element.tabIndex !== (current ? 0 : -1)) element.tabIndex = current ? 0 : -1;
  });

  let drawn = "";
  const drawRows = () => {
    const position = host.get("position");
    const { array, partial } = timeline.gradient(box.card, position);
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
  };
  drawRows();
  return { element, drawRows };
}

/**
 * @param {View} view
 * @param {Record<string, Row>} rows
 * @param {HTMLElement} frame
 */
export function createCards(view, rows, frame) {
  // Any view may be of a derivative's graph.
  const all = { derived: derivedRow, ...rows };
  const made = view.layout.boxes.map((box) => createCard(view, box, all));
  const cards = made.map(({ element }) => element);
  // Every copy of a shared weight changes at each step, so in a large picture the cards that are
  // out of the frame catch up only as they come near.
  const near = new Set(made);
  const watcher = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const card = made[cards.indexOf(/** @type {HTMLButtonElement} */ (target))];
        near[isIntersecting ? "add" : "delete"](card);
        if (isIntersecting) card.drawRows();
      }
    },
    { root: frame, rootMargin: "200px" },
  );
  if (view.story.folded || cards.length > 60) for (const card of cards) watcher.observe(card);
  view.signal.addEventListener("abort", () => watcher.disconnect());
  view.on(["position"], () => {
    for (const card of near) card.drawRows();
  });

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
