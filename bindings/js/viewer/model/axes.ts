// The ways in which a tensor can be shown, and the axes that each takes by default.

import type { Range } from "../colors.js";
import { type Axes, type Item, isNumeric, type Summary } from "../types.js";

export type View = "heatmap" | "image" | "line" | "table";

const MAX_TABLE_ELEMENTS = 100;
const MIN_PHOTO_SIDE = 16;
const CHANNEL = /^(c|channels?|colou?rs?|rgba?|bands?)$/i;

function longAxes({ shape }: Item): number[] {
  return [...shape.keys()].filter((axis) => shape[axis] > 1);
}

/** The axis of gray and alpha, or of red, green, blue and perhaps alpha. */
function channelOf(item: Item): number | undefined {
  const axes = longAxes(item);
  const fits = (axis?: number) =>
    axis !== undefined && item.shape[axis] <= 4 && (item.shape[axis] > 2 || item.dtype[0] === "u");
  const named = axes.find((axis) => CHANNEL.test(item.dimNames[axis] ?? ""));
  return axes.length < 3 ? undefined : [named, axes.at(-1), axes.at(-3)].find(fits);
}

/** The last two axes, unless they are only a convolution's kernel. */
export function axesFor(item: Item, view: View): Axes {
  const channel = view === "image" ? channelOf(item) : undefined;
  const axes = longAxes(item).filter((axis) => axis !== channel);
  if (axes.length < 2) {
    const only = axes[0] ?? (item.shape.length ? item.shape.length - 1 : undefined);
    return view === "table" ? { down: only } : { across: only };
  }
  const isKernel = view !== "image" && axes.slice(-2).every((axis) => item.shape[axis] < 8);
  const byLength = axes.toSorted((a, b) => item.shape[a] - item.shape[b]);
  const [down, across] = (isKernel ? byLength : axes).slice(-2).sort((a, b) => a - b);
  return view === "line" ? { across } : { across, down, channel };
}

/** The default comes first. */
export function viewsFor(item: Item): View[] {
  const count = longAxes(item).length;
  if (!isNumeric(item) || count === 0) return ["table"];
  const views: View[] = count === 1 ? ["line", "table"] : ["heatmap", "image", "line", "table"];
  // The indexes of a palette are no shades of gray.
  if (item.metadata.some(([key]) => key === "palette"))
    return views.filter((own) => own !== "image");
  const { across = 0, down = 0, channel } = axesFor(item, "image");
  // A few planes, such as four heads of attention, are no photo.
  const isColor =
    channel !== undefined &&
    (item.dimNames[channel]
      ? CHANNEL.test(item.dimNames[channel])
      : channel > across || item.shape[channel] === 3);
  const isPhoto = isColor && Math.min(item.shape[across], item.shape[down]) >= MIN_PHOTO_SIDE;
  const first =
    item.elements <= MAX_TABLE_ELEMENTS && count <= 2 ? "table" : isPhoto ? "image" : views[0];
  return [...new Set<View>([first, ...views])];
}

/** The values that an image shows as black and as white. */
export function levelsFor({ dtype }: Item, summaries: Summary[]): Range {
  const low = Math.min(...summaries.map(({ stats }) => stats.min ?? 0));
  const high = Math.max(...summaries.map(({ stats }) => stats.max ?? 0));
  const whites = dtype === "u8" ? [255] : dtype === "u16" ? [65535] : [1, high > 16 ? 255 : 1];
  const white = low >= 0 && whites.find((white) => high <= white);
  return white ? [0, white] : [low, high];
}
