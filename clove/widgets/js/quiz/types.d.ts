// The data of a quiz. `clove/explain/questions.py` writes it, and says what each field means.

export interface Guess {
  verdict: string;
  shape: number[];
  numbers: (number | string)[];
  reply: string;
}

export interface Question {
  node: number;
  after: number[];
  asks: "gradient" | "shape";
  guesses: Guess[];
  note: string;
}

export interface Attempt {
  node: number;
  text: string;
  verdict: string;
}
