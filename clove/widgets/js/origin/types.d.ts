// Where a number came from. `clove/explain/origins.py` writes this, and says what each field means.

export interface Share {
  position: number;
  slot: number;
  output: number;
  node: number;
  name: string;
  upstream: number;
  shape: number[];
  fed: number[];
  terms: [number, string, string][];
  count: number;
  sent: string;
  total: string;
  small: boolean;
  note: string;
}

export interface Origin {
  shares: Share[];
  caveat: string;
  notes: string[];
}

export interface Jacobian {
  rows: string[][];
  upstream: string[];
  sent: string[];
}
