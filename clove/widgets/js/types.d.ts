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

export interface OpenGroup {
  key: string;
  name: string;
  depth: number;
  cards: number[];
}

export interface Card {
  node: number;
  group: { key: string; size: string; operations: string } | null;
  name: string;
  expression: string;
  kind: "leaf" | "operation" | "junction" | "output" | "group";
  value: number | null;
  gradient: number | null;
  saved: Held[];
  constants: Held[];
  restored: number | null;
  span: Span | null;
  derived?: { order: number; of: string; card: number | null };
  new?: boolean;
  lost?: "freed" | "dropped" | "";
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
  total: number | null;
  equations: Term[][];
  note: string;
}

export interface Step {
  card: number;
  position: number;
  sends: Send[];
  notes: string[];
  error: string;
  equation?: Term[];
}

export interface Edge {
  operand: number;
  user: number;
}

export interface Story {
  mode: "backward" | "forward" | "present";
  cards: Card[];
  edges: Edge[];
  steps: Step[];
  arrays: Record<number, Summary>;
  opened: OpenGroup[];
  folded: boolean;
  nodes: number;
  sources: { label: string; lines: Record<string, string> }[];
  root: number;
  seed: number | null;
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
  text: string;
}

export interface Layout {
  width: number;
  height: number;
  boxes: Box[];
  routes: Route[];
}

export interface Index {
  names: string[];
  operations: string[];
  positions: (number | null)[];
  sites: [string, number][][];
  site_of: number[];
}

export type Analysis = import("./analysis/types.js").Analysis;

/** `clove/explain/traces.py` writes this. */
export interface Traces {
  passes: string[];
  stepped: number;
  rows: {
    position: number;
    primal: string;
    value: string;
    forward: string;
    tangents: string[];
    reverse: string;
    gradient: string;
    answers: string;
  }[];
  summary: string;
}

/** The loss after each step of descent, from step `first` on. */
export interface Descent {
  losses: string[];
  first: number;
}

/** What is true of the whole pass, whichever groups are open. Lists are by node. */
export interface Extras {
  index: Index;
  /** The positions of the steps that hold a NaN or an infinity. */
  nonfinite: number[];
  magnitudes: (number | null)[];
  analysis: Analysis;
  traces: Traces;
  descent: Descent;
}

export interface Scene {
  story: Story;
  layout: Layout;
  /** Those that came along. The host is asked for the others. */
  extras: Partial<Extras>;
}

/** What the camera should turn to. */
export type Focus = { node?: number; group?: string };

/** What can change: the shared state, the picture, the whole pass, the focus or the edges' tint. */
export type Topic = keyof State | "scene" | "pass" | "focus" | "tint";

/** What the page shares with its host. Either side may change any of it. */
export interface State {
  position: number;
  /** A node, which may be folded away. */
  selected: number | null;
  breakpoints: number[];
  show_values: boolean;
  show_saved: boolean;
  show_grads: boolean;
  /** Whether a live graph is still following the notebook. */
  live: boolean;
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

/** What every part of the viewer is given. `story`, `layout` and `timeline` change with the scene. */
export interface View {
  story: Story;
  layout: Layout;
  host: Host;
  timeline: import("./timeline.js").Timeline;
  /** Aborts when the viewer is taken down. */
  signal: AbortSignal;
  /** Named actions. A part adds its own, and keys and buttons call them. */
  commands: Record<string, () => void>;
  events: EventTarget;
  focus: Focus | null;
  /** The colour of each node's edges, if they are tinted. */
  tint: ((node: number) => string) | null;
  /** True while a change to the state is this view's own doing. */
  acting: boolean;
  /** Calls `listener` whenever one of `topics` changes. */
  on(topics: Topic[], listener: () => void): void;
  /** The same, and calls it now too. */
  follow(topics: Topic[], draw: () => void): void;
  /** Shows another picture of the same pass. */
  show(scene: Scene, focus?: Focus | null): void;
  /** Shows another pass, keeping the controls and the open tabs. */
  replace(scene: Scene): void;
  lookAt(focus: Focus): void;
  setTint(tint: View["tint"]): void;
  extra<K extends keyof Extras>(name: K): Promise<Extras[K]>;
  analysis(): Promise<Analysis>;
  /** Opens whatever hides a node, selects it, and brings its card and its line into view. */
  reveal(node: number): Promise<void>;
  /** Shows a message over the graph. */
  say(text: string): void;
}

export type Part = (view: View) => HTMLElement;

export interface Panel {
  title: string;
  create: Part;
  /** A few characters to show on its tab. */
  badge?: (view: View) => Promise<string>;
  /** A change to one of these, from outside the page, brings the panel to the front. */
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
