// What passes between the page and its workers.

import type { Difference, DType, ErrorKind, Format, Remedy, Stats } from "../src/index.js";
import type { Pins } from "../src/sources.js";
import type { Range } from "./colors.js";

export type Options = Record<string, unknown>;

/** All that a worker needs to open an input by itself. */
export interface Origin {
  input: File[] | string;
  schemas: File[];
  options: Options;
  /** The options with which both inputs are read, so that they stay comparable. */
  common?: Options;
  pins?: Pins;
}

export interface Refusal {
  kind?: ErrorKind;
  reason: string;
  remedies: readonly Remedy[];
}

/** A tensor of an input, or something that should have been one. */
export interface Item {
  position: number;
  /** Its name in the file, and else that of the file if there are several. */
  name: string | null;
  dtype: DType;
  quantization: string | null;
  shape: number[];
  dimNames: (string | null)[];
  /** What its file doesn't say of all its tensors. */
  metadata: [string, string][];
  elements: number;
  bytes: number | null;
  refusal?: Refusal;
}

export interface Opened {
  origin: Origin;
  format: Format;
  metadata: [string, string][];
  items: Item[];
  notes: string[];
  /** Whether it is several files that only lie in one folder. */
  isLoose: boolean;
}

/** What a picture is of: the first file's tensor, the second's, or the errors between them. */
export type Layer = "a" | "b" | "error";

/** The start and the end along each axis. */
export type Box = [number, number][];

/** The axes that a view shows. */
export interface Axes {
  across?: number;
  down?: number;
  channel?: number;
}

/** A tensor's item in each file that has it with this shape. */
export interface Subject {
  items: (Item | undefined)[];
  /** Whether the worker should keep all of it in memory. */
  keeps: boolean;
}

export interface Summary {
  stats: Omit<Stats, "histogram">;
  usual: Range;
  scale: Range;
}

export interface Histogram {
  counts: number[];
  below: number;
  above: number;
}

/** Which element of its cell a pixel shows. */
export const PICKS = ["first", "min", "max", "nan", "inf"] as const;
export type Pick = (typeof PICKS)[number];

/** An element, by the box that has it. */
export interface Spot {
  layer: Layer;
  box: Box;
  pick: Pick;
}

/** A picture of a box, with a pixel for each cell. Pairs have the axis across first. */
export interface Tile {
  start: number[];
  steps: number[];
  cells: number[];
  bitmap: ImageBitmap;
  pixels: Uint8ClampedArray;
  /** For each cell, an index of `PICKS`. */
  picks: Uint8Array;
  /** The cells that are rare enough to be drawn larger. */
  marks: number[];
  /** Of a single row, each cell's smallest and largest value. */
  band?: Float64Array[];
}

export type Compared = { difference?: Difference; refusal?: Refusal };

/** The place of an index among a box's elements, in row-major order. */
export function offsetIn(box: Box, index: readonly number[]): number {
  return box.reduce(
    (offset, [start, end], axis) => offset * (end - start) + index[axis] - start,
    0,
  );
}

export function isNumeric({ dtype }: Item): boolean {
  return !["string", "binary", "image", "audio", "video"].includes(dtype);
}

/** Whether errors can be taken between these. */
export function areAlike(a: Item, b: Item): boolean {
  return (
    isNumeric(a) && isNumeric(b) && a.dtype.startsWith("complex") === b.dtype.startsWith("complex")
  );
}
