// Two axes of a tensor as a picture, with sliders for the rest. A pixel is an element: a long axis
// is scrolled and never thinned out, so that no NaN is hidden.

import { quick } from "./client.js";
import { Scale } from "./colors.js";
import type { Row } from "./list.js";
import { element, make, visible } from "./page.js";
import { task } from "./tasks.js";

/** The most elements that are shown along an axis, and the screen's pixels for them. */
const [MAX_SIDE, SCREEN_SIDE] = [512, 640];
const STEPS: Record<string, [number, number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** Runs the work for only the last of many events that come while it is under way. */
function latest(work: () => Promise<void>): () => void {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    for (isRunning = true; isWanted; ) {
      isWanted = false;
      await task(work);
    }
    isRunning = false;
  };
}

class Plane {
  private row?: Row;
  /** For each axis, the first position that is shown. */
  private starts: number[] = [];
  private cursor = [0, 0];
  /** What the picture shows, which lags behind the controls. */
  private drawn?: { starts: number[]; axes: number[] };
  private readonly canvas = element<HTMLCanvasElement>("plane");
  private readonly down = element<HTMLSelectElement>("down");
  private readonly across = element<HTMLSelectElement>("across");
  private readonly mode = element<HTMLSelectElement>("mode");
  private readonly draw = latest(() => this.paint());
  private readonly tell = latest(() => this.showValue());

  constructor() {
    for (const [own, other] of [
      [this.down, this.across],
      [this.across, this.down],
    ]) {
      own.addEventListener("change", () => {
        if (own.value === other.value) other.selectedIndex = own.selectedIndex === 0 ? 1 : 0;
        this.offerModes();
      });
    }
    this.mode.addEventListener("change", () => this.offerSliders());
    this.canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
      const { width, height, clientWidth, clientHeight } = this.canvas;
      this.point((offsetY * height) / clientHeight, (offsetX * width) / clientWidth);
    });
    this.canvas.addEventListener("keydown", (event) => {
      if (!STEPS[event.key]) return;
      event.preventDefault();
      const [rows, columns] = STEPS[event.key].map((step) => step * (event.shiftKey ? 16 : 1));
      this.point(this.cursor[0] + rows, this.cursor[1] + columns);
    });
  }

  show(row: Row): void {
    const { shape } = row.entry;
    const hasElements = row.position >= 0 && !shape.includes(0);
    [this.row, this.drawn] = [hasElements ? row : undefined, undefined];
    for (const id of ["frame", "legend"]) element(id).hidden = true;
    for (const id of ["sliders", "value"]) element(id).replaceChildren();
    // Of an image with its colors last, the two axes before those are the picture.
    const isLikeImage =
      shape.length > 2 && [3, 4].includes(shape.at(-1) ?? 0) && (shape.at(-2) ?? 0) > 4;
    const across = shape.length - (isLikeImage ? 2 : 1);
    for (const [select, chosen] of [
      [this.down, across - 1],
      [this.across, across],
    ] as const) {
      select.replaceChildren(
        ...shape.map((_, axis) => make("option", { value: `${axis}` }, this.label(row, axis))),
      );
      [select.value, select.disabled] = [`${chosen}`, shape.length < 2];
    }
    const first = row.difference?.element ?? shape.map(() => 0);
    const isShown = (axis: number) => axis === across || axis === across - 1;
    this.starts = first.map((at, axis) =>
      isShown(axis) ? Math.max(0, Math.min(at - MAX_SIDE / 2, shape[axis] - MAX_SIDE)) : at,
    );
    this.cursor = [across - 1, across].map((axis) => first[axis] - this.starts[axis] || 0);
    this.offerModes();
  }

  private label({ entry }: Row, axis: number): string {
    return `${visible(entry.dimNames[axis] ?? `axis ${axis}`)} (${entry.shape[axis]})`;
  }

  /** The axes that are shown: down, across and the colors', each -1 if there is none. */
  private axes(): number[] {
    return [
      this.down.selectedIndex,
      this.across.selectedIndex,
      /^\d/.test(this.mode.value) ? Number(this.mode.value) : -1,
    ];
  }

  private lengths(shape: readonly number[]): number[] {
    return shape.map((size, axis) => (this.axes().includes(axis) ? Math.min(size, MAX_SIDE) : 1));
  }

  private offerModes(): void {
    const { row } = this;
    if (!row) return;
    const shown = this.axes().slice(0, 2);
    const colors = row.entry.shape.flatMap((size, axis) =>
      [3, 4].includes(size) && !shown.includes(axis) ? [axis] : [],
    );
    this.mode.replaceChildren(
      make("option", { value: "heatmap" }, "heatmap"),
      make("option", { value: "gray" }, "gray image"),
      ...colors.map((axis) =>
        make(
          "option",
          { value: `${axis}`, selected: row.entry.dtype === "u8" },
          `image, colors in ${this.label(row, axis)}`,
        ),
      ),
    );
    this.offerSliders();
  }

  private offerSliders(): void {
    const { row } = this;
    if (!row) return;
    const sliders = this.lengths(row.entry.shape).flatMap((length, axis) => {
      const last = row.entry.shape[axis] - length;
      this.starts[axis] = Math.min(this.starts[axis], last);
      if (last === 0) return [];
      const [slider, place] = [
        make("input", { type: "range", max: `${last}`, value: `${this.starts[axis]}` }),
        make("span"),
      ];
      const update = () => {
        this.starts[axis] = slider.valueAsNumber;
        place.textContent =
          length > 1 ? `${slider.value}:${slider.valueAsNumber + length}` : slider.value;
      };
      update();
      slider.addEventListener("input", () => {
        update();
        this.draw();
      });
      return [make("label", {}, this.label(row, axis), slider, place)];
    });
    element("sliders").replaceChildren(...sliders);
    this.draw();
  }

  private async paint(): Promise<void> {
    const { row } = this;
    if (!row) return;
    const { shape, dtype } = row.entry;
    const [axes, starts, lengths] = [this.axes(), [...this.starts], this.lengths(shape)];
    const order = [
      ...[...shape.keys()].filter((axis) => !axes.includes(axis)),
      ...axes.filter((axis) => axis >= 0),
    ];
    const slice = starts.map((start, axis) => `${start}:${start + lengths[axis]}`).join();
    const other =
      row.other?.shape.join() === shape.join() ? [row.difference?.positions[1] as number] : [];
    const [isImage, [height, width, channels]] = [
      this.mode.value !== "heatmap",
      axes.map((axis) => lengths[axis] ?? 1),
    ];
    const shown = await quick.ask("window", [row.position, ...other], slice, order);
    if (row !== this.row) return;

    const [scale, image] = [
      new Scale(shown.values, isImage, dtype === "u8"),
      new ImageData(width, height),
    ];
    scale.paint(shown, channels, image);
    Object.assign(this.canvas, { width, height }).getContext("2d")?.putImageData(image, 0, 0);
    const zoom = Math.max(1, Math.min(Math.floor(SCREEN_SIDE / Math.max(width, height)), 48));
    element("frame").style.width = `${Math.max(width * zoom, 24)}px`;
    this.canvas.style.minHeight = "24px";
    this.showLegend(scale, shown.differs !== undefined);
    this.drawn = { starts, axes };
    this.point(this.cursor[0], this.cursor[1]);
  }

  private showLegend(scale: Scale, isCompared: boolean): void {
    const image = new ImageData(64, 1);
    for (let at = 0; at < 64; at++) image.data.set([...scale.colorAt(at / 63), 255], 4 * at);
    element<HTMLCanvasElement>("scale").getContext("2d")?.putImageData(image, 0, 0);
    for (const end of ["low", "high"] as const)
      element(end).textContent = `${Number(scale[end].toPrecision(4))}`;
    element("differs").hidden = !isCompared;
    for (const id of ["frame", "legend"]) element(id).hidden = false;
  }

  private point(row: number, column: number): void {
    const { width, height } = this.canvas;
    const within = (at: number, size: number) => Math.max(0, Math.min(Math.floor(at), size - 1));
    this.cursor = [within(row, height), within(column, width)];
    Object.assign(element("cursor").style, {
      top: `${(100 * this.cursor[0]) / height}%`,
      left: `${(100 * this.cursor[1]) / width}%`,
      width: `${100 / width}%`,
      height: `${100 / height}%`,
    });
    this.tell();
  }

  private async showValue(): Promise<void> {
    const { drawn, cursor } = this;
    if (!drawn) return;
    const { starts, axes } = drawn;
    const places = [...cursor, ":"];
    const slice = [
      ...starts.filter((_, axis) => !axes.includes(axis)).map(() => 0),
      ...places.filter((_, at) => axes[at] >= 0),
    ];
    const index = starts.map((start, axis) =>
      axis === axes[2] ? ":" : start + (cursor[axes.indexOf(axis)] ?? 0),
    );
    // A window that is under way may have another shape; its own value follows.
    const texts = await quick.ask("values", slice.join()).catch(() => undefined);
    if (texts && drawn === this.drawn)
      element("value").textContent =
        `[${index.join(", ")}] = ${texts.join(", and in the other file ")}`;
  }
}

export const plane = new Plane();
