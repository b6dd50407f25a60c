// Colors the cells of a reduction.

import {
  channels,
  colorAt,
  INF_COLOR,
  level,
  NAN_COLOR,
  type Range,
  type Scale,
} from "../colors.js";
import { type Axes, type Box, PICKS, type Tile } from "../types.js";

/** The library's `Reduction`. */
export interface Cells {
  shape: number[];
  steps: number[];
  first: Float64Array;
  min: Float64Array;
  max: Float64Array;
  nan: Uint8Array;
}

const [FIRST, MIN, MAX, NAN, INF] = PICKS.keys();
/** More marks than this would hide the picture, and are seen without help. */
const [MAX_MARKS, MAX_MARKED_OUTLIERS] = [300, 30];

function packed([red, green, blue]: number[], alpha = 255): number {
  return red | (green << 8) | (blue << 16) | (alpha << 24);
}

/** A pixel shows its cell's first element, unless that would hide a NaN, an outlier or a value among zeros. */
function pickOf({ first, min, max, nan }: Cells, at: number, [low, high]: Range): number {
  if (nan[at]) return NAN;
  if (max[at] === Infinity || min[at] === -Infinity) return INF;
  if (max[at] <= high && min[at] >= low && first[at] !== 0) return FIRST;
  const isMax = first[at] === 0 ? max[at] >= -min[at] : max[at] - high >= low - min[at];
  return (isMax ? max : min)[at] === first[at] ? FIRST : isMax ? MAX : MIN;
}

export async function paint(
  cells: Cells,
  box: Box,
  axes: Axes,
  scale: Scale,
  isError: boolean,
  levels?: Range,
): Promise<Tile> {
  const { shape, first, min, max } = cells;
  const plane = [axes.across, axes.down];
  const [width, height, depth] = [...plane, axes.channel].map((axis) => shape[axis ?? -1] ?? 1);
  const strideOf = (axis?: number) =>
    shape.slice((axis ?? 0) + 1).reduce((all, length) => all * length, 1);
  const [across, down, deep] = [...plane, axes.channel].map(strideOf);
  const palette = Array.from({ length: 257 }, (_, at) =>
    packed(channels(colorAt(at / 256, scale))),
  );
  const [nanColor, infColor] = [NAN_COLOR, INF_COLOR].map((color) => packed(channels(color)));
  const [colors, picks] = [new Uint32Array(width * height), new Uint8Array(width * height)];
  const [notFinite, outliers, nonzero]: number[][] = [[], [], []];
  const note = (list: number[], cell: number) => list.length <= MAX_MARKS && list.push(cell);
  // Of errors, the largest is always the one to see.
  const usual: Range = levels ? [-Infinity, Infinity] : isError ? [0, 0] : scale.usual;
  const oddness = (at: number) => (cells.nan[at] ? Infinity : Math.max(max[at], -min[at]));
  for (let cell = 0; cell < colors.length; cell++) {
    const corner = Math.floor(cell / width) * down + (cell % width) * across;
    let at = corner;
    // Of several channels, the one with the oddest value counts.
    for (let own = corner + deep; own < corner + depth * deep; own += deep)
      if (oddness(own) > oddness(at)) at = own;
    const pick = pickOf(cells, at, usual);
    if (pick >= NAN) {
      [picks[cell], colors[cell]] = [pick, pick === NAN ? nanColor : infColor];
      note(notFinite, cell);
    } else if (levels) {
      const byte = (channel: number) =>
        Math.round(255 * level(first[corner + channel * deep], levels));
      const color = depth < 3 ? [byte(0), byte(0), byte(0)] : [byte(0), byte(1), byte(2)];
      colors[cell] = packed(color, depth % 2 ? 255 : byte(depth - 1));
    } else {
      const value = pick === FIRST ? first[at] : pick === MIN ? min[at] : max[at];
      picks[cell] = pick;
      colors[cell] = palette[Math.round(256 * level(value, scale.range))];
      if (
        value < scale.range[0] ||
        value > scale.range[1] ||
        (scale.usual[0] === scale.usual[1] && value !== scale.usual[0])
      )
        note(outliers, cell);
      if (isError && value !== 0) note(nonzero, cell);
    }
  }
  const few = (list: number[], most = MAX_MARKS) => (list.length > most ? [] : list);
  const pixels = new Uint8ClampedArray(colors.buffer);
  return {
    start: plane.map((axis) => box[axis ?? -1]?.[0] ?? 0),
    steps: plane.map((axis) => cells.steps[axis ?? -1] ?? 1),
    cells: [width, height],
    bitmap: await createImageBitmap(new ImageData(pixels, width)),
    pixels,
    picks,
    marks: [
      ...(few(nonzero, Math.min(MAX_MARKS, colors.length / 8)).length
        ? nonzero
        : few(outliers, MAX_MARKED_OUTLIERS)),
      ...few(notFinite),
    ],
    band: height === 1 ? [min.slice(), max.slice()] : undefined,
  };
}
