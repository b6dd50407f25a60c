// The scales of colors, which the page and the worker share.

import { scaleLinear } from "d3-scale";
import { interpolateViridis } from "d3-scale-chromatic";

export type Range = [low: number, high: number];

export interface Scale {
  range: Range;
  /** What lies outside this is an outlier. */
  usual: Range;
  /** Whether 0 is in the middle, where it has the page's own color. */
  isDiverging: boolean;
  isDark: boolean;
}

export const [NAN_COLOR, INF_COLOR] = ["#ff00ff", "#00ff66"];

const [LIGHT, DARK] = [
  ["#1d4e9e", "#6fa8dc", "#f6f5f2", "#f0956a", "#a82218"],
  ["#b5dcff", "#3579d1", "#22252c", "#d2552f", "#ffd0a8"],
].map((stops) => scaleLinear([0, 0.25, 0.5, 0.75, 1], stops));

/** The place of a value in a range, from 0 to 1. Halves keep the width of any range finite. */
export function level(value: number, [low, high]: Range): number {
  if (low === high) return value === low ? 0.5 : Number(value > low);
  return Math.min(Math.max((value / 2 - low / 2) / (high / 2 - low / 2), 0), 1);
}

export function colorAt(level: number, { isDiverging, isDark }: Scale): string {
  return isDiverging ? (isDark ? DARK : LIGHT)(level) : interpolateViridis(level);
}

/** The red, green and blue of a color as d3 writes it. */
export function channels(color: string): number[] {
  const isHex = color.startsWith("#");
  return (color.match(isHex ? /\w\w/g : /\d+/g) ?? []).map((part) =>
    parseInt(part, isHex ? 16 : 10),
  );
}

/** The color of text that can be read on a color. */
export function inkOn([red, green, blue]: Iterable<number> & ArrayLike<number>): string {
  return 0.3 * red + 0.59 * green + 0.11 * blue > 140 ? "#111" : "#fff";
}
