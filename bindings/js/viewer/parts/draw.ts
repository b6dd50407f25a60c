// Draws a plot: its tiles or its line, then marks, numbers, the cursor and the ticks.

import { scaleLinear } from "d3-scale";
import { inkOn, level } from "../colors.js";
import { isDark, type Look } from "../model/look.js";
import { MARK_PIXELS } from "../model/spots.js";
import { plotSize, type Viewport } from "../model/viewport.js";
import { short } from "../text.js";
import { type Layer, offsetIn, PICKS, type Tile } from "../types.js";

/** Left, top, right and bottom. */
export const MARGIN = [52, 20, 6, 6];
const [LINE_HEIGHT, LINE_INSET] = [13, 14];

type Pen = CanvasRenderingContext2D;
type Rectangle = [x: number, y: number, width: number, height: number];

export function draw(canvas: HTMLCanvasElement, look: Look, layer: Layer): void {
  const [{ viewport }, [width, height], tiles] = [look, plotSize.value, look.tilesOf(layer)];
  const size = [width + MARGIN[0] + MARGIN[2], height + MARGIN[1] + MARGIN[3]].map((own) =>
    Math.round(own * devicePixelRatio),
  );
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  canvas.style.width = `${size[0] / devicePixelRatio}px`;
  const pen = canvas.getContext("2d") as Pen;
  pen.reset();
  if (tiles.length === 0 || width < 1 || height < 1) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(MARGIN[0], MARGIN[1]);
  Object.assign(pen, {
    font: "11px Inter, system-ui, sans-serif",
    textAlign: "center",
    textBaseline: "middle",
    imageSmoothingEnabled: false,
  });
  const { bounds, isLine } = viewport.plane.value;
  const [from, to] = [0, 1].map((end) =>
    bounds.map((ends, axis) =>
      Math.min(Math.max(viewport.pixelOf(ends[end], axis), 0), plotSize.value[axis]),
    ),
  );
  const range = look.scales.value?.[layer].range ?? [0, 1];
  const heightOf = (value: number) =>
    LINE_INSET + (1 - level(value, range)) * (height - 2 * LINE_INSET);

  pen.fillStyle = isDark.value ? "#9aa1ad" : "#626a77";
  drawTicks(pen, viewport, from, to);
  if (isLine) drawGrid(pen, range, heightOf);
  pen.beginPath();
  pen.rect(from[0], from[1], to[0] - from[0], to[1] - from[1]);
  pen.clip();
  for (const tile of tiles) {
    const whole = rectangleOf(viewport, tile, [0, 0], tile.cells);
    if (isLine && tile !== tiles.at(-1)) continue;
    if (isLine) drawLine(pen, viewport, tile, heightOf);
    else drawTile(pen, viewport, tile, whole, look.levels.value !== undefined);
    for (const mark of tile.marks)
      drawMark(pen, viewport, tile, mark, isLine ? heightOf : undefined);
  }
  drawLabels(pen, look, layer, tiles.at(-1) as Tile, isLine);
  drawCursor(pen, look);
}

function rectangleOf(
  viewport: Viewport,
  { start, steps }: Pick<Tile, "start" | "steps">,
  first: number[],
  count = [1, 1],
): Rectangle {
  const [x, y] = first.map((cell, axis) =>
    viewport.pixelOf(start[axis] + cell * steps[axis], axis),
  );
  const [width, height] = count.map(
    (cells, axis) => cells * steps[axis] * viewport.cell.value[axis],
  );
  return [x, y, width, height];
}

function widened([x, y, width, height]: Rectangle, least: number): Rectangle {
  const [wide, high] = [Math.max(width, least), Math.max(height, least)];
  return [x - (wide - width) / 2, y - (high - height) / 2, wide, high];
}

function colorOf({ pixels }: Tile, cell: number): Uint8ClampedArray {
  return pixels.subarray(4 * cell, 4 * cell + 3);
}

let checks: CanvasPattern | undefined;

function checkerboard(): CanvasPattern {
  const pen = new OffscreenCanvas(16, 16).getContext("2d") as OffscreenCanvasRenderingContext2D;
  pen.fillStyle = "#8884";
  for (const corner of [0, 8]) pen.fillRect(corner, corner, 8, 8);
  return pen.createPattern(pen.canvas, "repeat") as CanvasPattern;
}

/** Only the cells in sight are drawn, since a canvas loses precision far outside itself. */
function drawTile(
  pen: Pen,
  viewport: Viewport,
  tile: Tile,
  whole: Rectangle,
  mayHaveAlpha: boolean,
): void {
  const cellAt = (place: number, axis: number) =>
    Math.min(Math.max((place - tile.start[axis]) / tile.steps[axis], 0), tile.cells[axis]);
  const first = viewport.inSight.value.map(([start], axis) => Math.floor(cellAt(start, axis)));
  const count = viewport.inSight.value.map(
    ([, end], axis) => Math.ceil(cellAt(end, axis)) - first[axis],
  );
  if (mayHaveAlpha) {
    checks ??= checkerboard();
    pen.fillStyle = checks;
    pen.clearRect(...whole);
    pen.fillRect(...whole);
  }
  pen.drawImage(
    tile.bitmap,
    first[0],
    first[1],
    count[0],
    count[1],
    ...rectangleOf(viewport, tile, first, count),
  );
}

/** The line goes through both extremes of each cell, and has a gap where there is no number. */
function drawLine(
  pen: Pen,
  viewport: Viewport,
  tile: Tile,
  heightOf: (value: number) => number,
): void {
  const [[min, max] = [], line, dots] = [tile.band, new Path2D(), new Path2D()];
  for (let cell = 0; cell < tile.cells[0]; cell++) {
    const [left, , width] = rectangleOf(viewport, tile, [cell, 0]);
    const x = left + width / 2;
    if (PICKS[tile.picks[cell]] === "nan" || PICKS[tile.picks[cell]] === "inf") {
      pen.fillStyle = `rgb(${colorOf(tile, cell).join()})`;
      pen.fillRect(x - 1, 0, 2, plotSize.value[1]);
    }
    if (!Number.isFinite(min[cell]) && !Number.isFinite(max[cell])) continue;
    if (!Number.isFinite(min[cell - 1]) && !Number.isFinite(max[cell - 1]))
      line.moveTo(x, heightOf(min[cell]));
    for (const value of cell % 2 ? [min[cell], max[cell]] : [max[cell], min[cell]])
      line.lineTo(x, heightOf(value));
    if (width > 6) dots.roundRect(x - 2.5, heightOf(min[cell]) - 2.5, 5, 5, 3);
  }
  pen.fillStyle = isDark.value ? "#7db4ff" : "#2563c9";
  Object.assign(pen, { strokeStyle: pen.fillStyle, lineWidth: 1.5, lineJoin: "bevel" });
  pen.stroke(line);
  pen.fill(dots);
}

function drawMark(
  pen: Pen,
  viewport: Viewport,
  tile: Tile,
  cell: number,
  heightOf?: (value: number) => number,
): void {
  let own = rectangleOf(viewport, tile, [cell % tile.cells[0], Math.floor(cell / tile.cells[0])]);
  if (heightOf) {
    const value = tile.band?.[Number(PICKS[tile.picks[cell]] !== "min")][cell] ?? 0;
    own = [
      own[0] + own[2] / 2,
      PICKS[tile.picks[cell]] === "nan" ? LINE_INSET : heightOf(value),
      0,
      0,
    ];
  }
  const [x, y, width, height] = widened(own, MARK_PIXELS);
  pen.fillStyle = isDark.value ? "#fff" : "#111";
  pen.fillRect(x, y, width, height);
  pen.fillStyle = `rgb(${colorOf(tile, cell).join()})`;
  pen.fillRect(x + 1, y + 1, width - 2, height - 2);
}

/** The exact text if it fits, and else a rounded one that says so. */
function fitted(text: string, fits: (text: string) => boolean): string {
  if (fits(text)) return text;
  const value = Number(text);
  const shorter = Number.isNaN(value)
    ? [9, 6, 3].map((length) => `${text.slice(0, length)}…`)
    : [5, 4, 3, 2, 1].map((digits) => `≈${short(value, digits)}`);
  return shorter.find(fits) ?? "…";
}

function drawLabels(pen: Pen, look: Look, layer: Layer, tile: Tile, isLine: boolean): void {
  const [{ viewport }, { across = -1, down = -1, channel = -1 }] = [look, look.axes.value];
  const [box, texts] = [look.texts.value?.question.box, look.texts.value?.answer[layer]];
  const [[width, height], depth] = [viewport.cell.value, look.item.shape[channel] ?? 1];
  const isOfPlane = box?.every(
    (own, axis) =>
      axis === across || axis === down || String(own) === String(look.bounds.value[axis]),
  );
  if (
    !box ||
    !texts ||
    !isOfPlane ||
    width < 40 ||
    height < depth * LINE_HEIGHT ||
    tile.steps.some((step) => step > 1)
  )
    return;
  const [columns, rows] = [across, down].map((axis) => box[axis] ?? [0, 1]);
  for (let row = rows[0]; row < rows[1]; row++) {
    for (let column = columns[0]; column < columns[1]; column++) {
      const cell = [column - tile.start[0], row - tile.start[1]];
      if (cell.some((at, axis) => at < 0 || at >= tile.cells[axis])) continue;
      pen.fillStyle = isLine
        ? isDark.value
          ? "#fff"
          : "#111"
        : inkOn(colorOf(tile, cell[1] * tile.cells[0] + cell[0]));
      const [x, y] = [
        viewport.pixelOf(column + 0.5, 0),
        isLine ? height - 6 : viewport.pixelOf(row + 0.5, 1),
      ];
      for (let nth = 0; nth < depth; nth++) {
        const index = box.map(([start], axis) =>
          axis === across ? column : axis === down ? row : axis === channel ? nth : start,
        );
        const text = fitted(texts[offsetIn(box, index)], (own) => 6.4 * own.length < width - 6);
        // A number that the edge cuts would read as another.
        if (Math.min(x, plotSize.value[0] - x) < 3.2 * text.length) continue;
        pen.fillText(text, x, y + (nth - (depth - 1) / 2) * LINE_HEIGHT);
      }
    }
  }
}

/** It lies around its element, and hides none of it. */
function drawCursor(pen: Pen, { viewport, axes, cursor }: Look): void {
  const element = [axes.value.across, axes.value.down].map((axis) => cursor.value[axis ?? -1] ?? 0);
  const [x, y, width, height] = widened(
    rectangleOf(viewport, { start: [0, 0], steps: [1, 1] }, element),
    MARK_PIXELS,
  );
  pen.globalAlpha = viewport.plane.value.isLine ? 0.3 : 1;
  for (const [color, gap] of [
    ["#fff", 0.5],
    ["#111", 1.5],
  ] as const) {
    pen.strokeStyle = color;
    pen.strokeRect(x - gap, y - gap, width + 2 * gap, height + 2 * gap);
  }
}

/** A tick points at the middle of its element. */
function drawTicks(pen: Pen, viewport: Viewport, from: number[], to: number[]): void {
  for (const axis of viewport.plane.value.isLine ? [0] : [0, 1]) {
    const [start, end] = viewport.inSight.value[axis];
    const count = Math.max((to[axis] - from[axis]) / (axis ? 44 : 40 + 9 * String(end).length), 1);
    pen.textAlign = axis ? "right" : "center";
    for (const tick of scaleLinear([start, end - 1], [0, 1])
      .ticks(count)
      .filter(Number.isInteger)) {
      const pixel = viewport.pixelOf(tick + 0.5, axis);
      if (pixel < from[axis] || pixel > to[axis]) continue;
      const half = pen.measureText(String(tick)).width / 2;
      if (axis) pen.fillRect(from[0] - 4, pixel - 0.5, 3, 1);
      else pen.fillRect(pixel - 0.5, from[1] - 4, 1, 3);
      if (axis) pen.fillText(String(tick), from[0] - 7, pixel, MARGIN[0] - 8);
      else
        pen.fillText(
          String(tick),
          Math.min(pixel, plotSize.value[0] + MARGIN[2] - half),
          from[1] - 11,
        );
    }
  }
  pen.textAlign = "center";
}

function drawGrid(pen: Pen, range: number[], heightOf: (value: number) => number): void {
  pen.save();
  pen.textAlign = "right";
  for (const tick of scaleLinear(range, [0, 1]).ticks(plotSize.value[1] / 64)) {
    pen.globalAlpha = 1;
    pen.fillText(short(tick, 12), -7, heightOf(tick), MARGIN[0] - 8);
    pen.globalAlpha = 0.2;
    pen.fillRect(0, Math.round(heightOf(tick)), plotSize.value[0], 1);
  }
  pen.restore();
}
