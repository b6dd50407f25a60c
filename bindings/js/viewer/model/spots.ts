// What is drawn at a point of a plot.

import { type Box, PICKS, type Tile } from "../types.js";
import { plotSize, type Viewport } from "./viewport.js";

/** The least width and height of a mark. */
export const MARK_PIXELS = 7;

/** The cell of a mark there, or else of the finest tile, with the element of it that is shown. */
export function cellAt(
  viewport: Viewport,
  tiles: Tile[],
  point: number[],
  markPixels = MARK_PIXELS,
) {
  if (point.some((pixel, nth) => pixel < 0 || pixel > plotSize.value[nth])) return undefined;
  const places = point.map((pixel, nth) => viewport.placeAt(pixel, nth));
  const cellsOf = ({ start, steps }: Tile) =>
    places.map((place, nth) => Math.floor((place - start[nth]) / steps[nth]));
  const tile = tiles.findLast((tile) =>
    cellsOf(tile).every((at, nth) => at >= 0 && at < tile.cells[nth]),
  );
  if (!tile) return undefined;
  const cellOf = (at: number) => [at % tile.cells[0], Math.floor(at / tile.cells[0])];
  const isUnder = (mark: number) =>
    cellOf(mark).every((at, nth) => {
      const middle = viewport.pixelOf(tile.start[nth] + (at + 0.5) * tile.steps[nth], nth);
      return (
        Math.abs(middle - point[nth]) <=
        Math.max(markPixels, tile.steps[nth] * viewport.cell.value[nth]) / 2
      );
    });
  const at = tile.marks.findLast(isUnder) ?? cellsOf(tile)[1] * tile.cells[0] + cellsOf(tile)[0];
  const box = viewport.plane.value.bounds.map(([first, end], nth): Box[0] => {
    const start = tile.start[nth] + cellOf(at)[nth] * tile.steps[nth];
    return [Math.max(start, first), Math.min(start + tile.steps[nth], end)];
  });
  const isInside = box.every(
    ([start, end], nth) => start < end && places[nth] < viewport.plane.value.bounds[nth][1],
  );
  return isInside ? { part: box, pick: PICKS[tile.picks[at]] } : undefined;
}
