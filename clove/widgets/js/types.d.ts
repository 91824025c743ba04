// The plain data that the page reads. `clove/explain/data.py` and `clove/draw/layout.py` write it,
// and say what each field means.

export interface Table {
  rows: number;
  columns: number;
  cells: string[];
}

export interface Slice {
  index: number[];
  extent: [number, number];
  corner: [number, number];
  numbers: Table;
  heat: Table | null;
  block: [number, number];
  statistics: [string, string][];
}

export interface Summary {
  shape: number[];
  dtype: string;
  form: "number" | "grid" | "heat";
  text: string;
  range: string;
  flag: string;
  preview: Table;
  whole: Slice | null;
}

export interface Held {
  name: string;
  array: number | null;
}

export interface Span {
  source: number;
  start: [number, number];
  end: [number, number];
}

export interface Card {
  name: string;
  expression: string;
  kind: "leaf" | "operation" | "junction" | "output";
  value: number | null;
  gradient: number | null;
  saved: Held[];
  constants: Held[];
  restored: number | null;
  span: Span | null;
}

export interface Token {
  text: string;
  role: "gradient" | "value" | "sign";
  array: number | null;
}

export interface Term {
  caption: string;
  tokens: Token[];
}

export interface Send {
  edge: number;
  sent: number;
  total: number;
  equations: Term[][];
  note: string;
}

export interface Step {
  card: number;
  sends: Send[];
  notes: string[];
  error: string;
}

export interface Edge {
  operand: number;
  user: number;
}

export interface Story {
  cards: Card[];
  edges: Edge[];
  steps: Step[];
  arrays: Summary[];
  sources: { label: string; lines: Record<string, string> }[];
  root: number;
  seed: number;
  opening: Term[];
  introduction: string;
  conclusion: string;
}

export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Box extends Rectangle {
  card: number;
  rows: [string, number][];
}

export interface Route {
  boxes: [number, number];
  path: string;
  label: [number, number];
}

export interface Layout {
  width: number;
  height: number;
  boxes: Box[];
  routes: Route[];
}

export interface Scene {
  story: Story;
  layout: Layout;
}

/** What the page shares with its host. Either side may change any of it. */
export interface State {
  position: number;
  selected: number | null;
  show_values: boolean;
  show_saved: boolean;
  show_grads: boolean;
}

/** All that the viewer needs from the world around it: a kernel, or a page that stands alone. */
export interface Host {
  get<K extends keyof State>(key: K): State[K];
  set<K extends keyof State>(key: K, value: State[K]): void;
  /** Calls `listener` whenever `key` changes, until `signal` aborts. */
  watch(key: keyof State, listener: () => void, signal: AbortSignal): void;
  /** Asks for data that the scene does not carry. */
  ask(question: string, details: object): Promise<unknown>;
}

/** What every part of the viewer is given. */
export interface View extends Scene {
  host: Host;
  timeline: import("./timeline.js").Timeline;
  /** Aborts when the viewer is taken down. */
  signal: AbortSignal;
  /** Named actions. A part adds its own, and keys and buttons call them. */
  commands: Record<string, () => void>;
  /** Calls `draw` now, and whenever one of `keys` changes. */
  follow(keys: (keyof State)[], draw: () => void): void;
}

export type Part = (view: View) => HTMLElement;

export interface Panel {
  title: string;
  create: Part;
  /** A change to one of these brings the panel to the front. */
  raisedBy?: (keyof State)[];
}

/** Says what one row of a card holds after `position` steps. */
export type Row = (
  view: View,
  card: number,
  position: number,
) => {
  label: string;
  content: (Node | string)[];
};
