// Answers "what is true of this card after so many steps?", from the recorded steps alone.
//
// Position 0 is before the first step, and position k is just after `story.steps[k - 1]`.

/** @import { Send, Story } from "./types.js" */

export class Timeline {
  /** @type {{position: number, users: number[]}[]} */
  #latest = [];

  /** @param {Story} story */
  constructor(story) {
    this.story = story;
    /** @type {Map<number, number>} The position at which each card's rule has run. */
    this.turns = new Map();
    /** @type {Map<number, {position: number, send: Send}>} What crosses each edge, and when. */
    this.crossings = new Map();
    /** @type {number[][]} The edges that lead from each card to its users. */
    this.uses = story.cards.map(() => []);
    /** @type {{position: number, send: Send}[][]} What reaches each card, in order. */
    this.arrivals = story.cards.map(() => []);

    for (const [index, edge] of story.edges.entries()) this.uses[edge.operand].push(index);
    story.steps.forEach((step, index) => {
      this.turns.set(step.card, index + 1);
      for (const send of step.sends) {
        const crossing = { position: index + 1, send };
        this.crossings.set(send.edge, crossing);
        this.arrivals[story.edges[send.edge].operand].push(crossing);
      }
    });
  }

  /**
   * The card whose rule has just run; at the start, the root.
   * @param {number} position
   */
  current(position) {
    return position > 0 ? this.story.steps[position - 1].card : this.story.root;
  }

  /**
   * @param {number} card
   * @param {number} position
   */
  hasRun(card, position) {
    const turn = this.turns.get(card) ?? Infinity;
    return turn <= position && !this.story.steps[turn - 1].error;
  }

  /**
   * @param {number} card
   * @param {number} position
   */
  received(card, position) {
    return this.arrivals[card].filter((each) => each.position <= position).map(({ send }) => send);
  }

  /**
   * The position at which a gradient has crossed `edge`; infinite if none ever does.
   * @param {number} edge
   */
  crossedAt(edge) {
    const { operand, user } = this.story.edges[edge];
    const { kind, gradient } = this.story.cards[user];
    // An output takes no step of its own: its operation collects the gradient when its turn comes.
    const collected = kind === "output" && gradient !== null ? this.turns.get(operand) : undefined;
    return this.crossings.get(edge)?.position ?? collected ?? Infinity;
  }

  /**
   * The users of `card` that have still to send it something.
   * @param {number} card
   * @param {number} position
   */
  awaited(card, position) {
    // A shared weight is drawn many times over, and every copy asks.
    if (this.#latest[card]?.position !== position) {
      this.#latest[card] = { position, users: this.#findAwaited(card, position) };
    }
    return this.#latest[card].users;
  }

  /**
   * @param {number} card
   * @param {number} position
   */
  #findAwaited(card, position) {
    const { edges, steps } = this.story;
    if (position === steps.length && !steps.at(-1)?.error) return [];
    const pending = this.uses[card].filter(
      (edge) => this.crossedAt(edge) > position && !this.hasRun(edges[edge].user, position),
    );
    return [...new Set(pending.map((edge) => edges[edge].user))];
  }

  /**
   * The array that has reached `card` so far, if any, and whether more is to come.
   * @param {number} card
   * @param {number} position
   */
  gradient(card, position) {
    const partial = this.awaited(card, position).length > 0;
    const start = card === this.story.root ? this.story.seed : null;
    const sum = this.received(card, position).at(-1)?.total ?? start;
    // A hook may replace the sum. That happens at the card's own turn, or for a leaf at the end.
    const settled = position >= (this.turns.get(card) ?? this.story.steps.length);
    return { array: settled ? (this.story.cards[card].gradient ?? sum) : sum, partial };
  }

  /**
   * @param {number} card
   * @param {number} position
   * @returns {"saved" | "dropped" | "recomputed" | "freed"}
   */
  savedState(card, position) {
    const { restored } = this.story.cards[card];
    if (this.hasRun(card, position)) return "freed";
    if (restored === null) return "saved";
    return position < restored ? "dropped" : "recomputed";
  }
}
