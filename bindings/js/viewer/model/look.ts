// The look at one tensor: how it is shown, where the cursor is, and what the library has measured of it.

import { batch, computed, type ReadonlySignal, signal } from "@preact/signals";
import type { Range, Scale } from "../colors.js";
import {
  type Axes,
  areAlike,
  type Box,
  type Item,
  isNumeric,
  type Layer,
  type Origin,
  offsetIn,
  type Pick,
  type Spot,
  type Summary,
  type Tile,
} from "../types.js";
import { axesFor, levelsFor, type View, viewsFor } from "./axes.js";
import { type Answered, isSame, Questions } from "./questions.js";
import { cellAt } from "./spots.js";
import { plotSize, Viewport } from "./viewport.js";

/** Of a larger tensor, only a part is read until the user asks for all. */
const AT_ONCE_BYTES = { url: 8 << 20, file: 512 << 20 };
const PART_ELEMENTS = 1 << 20;
const MAX_KEPT_BYTES = 320 << 20;
/** The columns and the rows of a table's page. */
const PAGE = [16, 100];
/** The least width and height of an element that shows its number. */
const LABEL_PIXELS = [44, 18];

function matches(query: string): ReadonlySignal<boolean> {
  const media = matchMedia(query);
  const is = signal(media.matches);
  media.addEventListener("change", () => {
    is.value = media.matches;
  });
  return is;
}

export const isDark = matches("(prefers-color-scheme: dark)");
/** The choice stays from one tensor to the next. */
export const preferred = signal<Layer | "all">(innerWidth < 1000 ? "error" : "all");
export class Look {
  readonly item: Item;
  /** The layers that this tensor has. */
  readonly layers: Layer[];
  readonly bytes: number;
  readonly views: View[];
  readonly view = signal<View>("table");
  readonly axes = signal<Axes>({});
  readonly cursor = signal<number[]>([]);
  /** Where the mouse is. What lies there may change while it rests. */
  readonly pointer = signal<{ layer: Layer; point: number[] } | undefined>(undefined);
  readonly isWhole = signal(true);
  readonly isClipping = signal(true);
  readonly questions: Questions;

  readonly summaries: Answered<unknown, Partial<Record<Layer, Summary>>>;
  readonly overview;
  readonly detail;
  readonly histograms;
  readonly texts;
  readonly reading;

  constructor(
    origins: Origin[],
    readonly items: (Item | undefined)[],
  ) {
    const [a, b] = items;
    this.item = (a ?? b) as Item;
    this.layers = (["a", "b", "error"] as const).filter(
      (_, nth) => [a, b, a && b && areAlike(a, b)][nth],
    );
    this.bytes = (a?.bytes ?? 0) + (b?.bytes ?? 0);
    const isRemote = origins.some(({ input }, side) => items[side] && typeof input === "string");
    this.isWhole.value = this.bytes <= AT_ONCE_BYTES[isRemote ? "url" : "file"];
    this.cursor.value = this.item.shape.map(() => 0);
    this.views = viewsFor(this.item);
    this.show(this.views[0]);

    // Quantized elements are kept as f32.
    const keptBytes = items.reduce(
      (sum, item) => sum + (item?.quantization ? 4 * item.elements : (item?.bytes ?? 0)),
      0,
    );
    const fits = keptBytes > 0 && keptBytes <= MAX_KEPT_BYTES;
    this.questions = new Questions(origins, () => ({ items, keeps: fits && this.isWhole.peek() }));

    // The worker answers in this order.
    this.summaries = this.questions.follow(
      () => isNumeric(this.item) && this.scope.value,
      (box) =>
        this.questions.each(this.layers, (layer) => this.questions.ask("summary", layer, box)),
    );
    this.overview = this.#tiles(() =>
      this.#tiling(this.viewport.plane.value.bounds, this.viewport.fit.value),
    );
    this.detail = this.#tiles(() => {
      const isCoarse =
        this.viewport.isZoomed.value && this.viewport.fit.value.some((pixels) => pixels < 1);
      return isCoarse && this.#tiling(this.viewport.inSight.value, this.viewport.cell.value);
    });
    this.histograms = this.questions.follow(
      () =>
        this.scales.value && {
          box: this.scope.value,
          scales: this.scales.value,
          layers: this.shown.value,
        },
      ({ box, scales, layers }) =>
        this.questions.each(layers, (layer) =>
          this.questions.ask("histogram", layer, box, scales[layer].range),
        ),
    );
    this.texts = this.questions.follow(
      () =>
        this.#labeled.value && {
          box: this.#labeled.value,
          layers: this.view.value === "table" ? this.layers : this.shown.value,
        },
      ({ box, layers }) =>
        this.questions.each(layers, (layer) => this.questions.ask("texts", layer, box)),
    );
    this.reading = this.questions.follow(
      () => ({
        spot: this.#hovered.value,
        cursor: this.cursor.value,
        channel: this.axes.value.channel,
      }),
      async ({ spot, cursor, channel }) => {
        const index = (spot && (await this.questions.ask("find", spot))) ?? cursor;
        const box = index.map((at, axis): Box[0] =>
          axis === channel ? [0, this.item.shape[axis]] : [at, at + 1],
        );
        return {
          index,
          texts: await this.questions.each(this.layers, (layer) =>
            this.questions.ask("texts", layer, box),
          ),
        };
      },
    );
  }

  /** The layers that are in sight. */
  readonly shown = computed(() => {
    const own = this.layers.filter((layer) => layer === preferred.value);
    return own.length ? own : this.layers;
  });

  /** The box that the view can show without moving along another axis. */
  readonly bounds = computed((): Box => {
    const [{ shape }, { across = -1, down = -1, channel }] = [this.item, this.axes.value];
    const columns = Math.min(
      shape[across] ?? 1,
      Math.max(16384, Math.floor(PART_ELEMENTS / (shape[down] ?? 1))),
    );
    const part = { [across]: columns, [down]: Math.floor(PART_ELEMENTS / columns) };
    return this.cursor.value.map((at, axis) => {
      if (axis === channel || (axis in part && this.isWhole.value)) return [0, shape[axis]];
      return pageOf(at, part[axis] ?? 1, shape[axis]);
    });
  });

  /** What the statistics, the scale and the searches are of. */
  readonly scope = computed(
    (): Box =>
      this.isWhole.value ? this.item.shape.map((length) => [0, length]) : this.bounds.value,
  );

  readonly viewport = new Viewport(
    computed(() => ({
      bounds: this.#plane().map((axis): Box[0] => this.bounds.value[axis] ?? [0, 1]),
      keepsSquare: this.view.value === "image",
      isLine: this.view.value === "line",
    })),
  );

  /** A and B have one scale, so that a color means the same in both. */
  readonly scales = computed((): Record<Layer, Scale> | undefined => {
    const { a, b, error } = this.summaries.value?.answer ?? {};
    const scaleOf = (all: Summary[], isError: boolean): Scale => {
      const union = (ranges: Range[]): Range => [
        Math.min(...ranges.map(([low]) => low)),
        Math.max(...ranges.map(([, high]) => high)),
      ];
      const [low, high] = union(
        all.map(({ scale, stats }) =>
          this.isClipping.value ? scale : [stats.min ?? 0, stats.max ?? 0],
        ),
      );
      const [isDiverging, reach] = [isError || (low < 0 && high > 0), Math.max(-low, high)];
      return {
        range: (!isError && this.levels.value) || (isDiverging ? [-reach, reach] : [low, high]),
        usual: union(all.map(({ usual }) => usual)),
        isDiverging,
        isDark: isDark.value,
      };
    };
    if (!a && !b) return undefined;
    const values = scaleOf(
      [a, b].filter((one) => one !== undefined),
      false,
    );
    return { a: values, b: values, error: error ? scaleOf([error], true) : values };
  });

  /** The values that an image shows as black and as white. */
  readonly levels = computed(() => {
    const { a, b } = this.summaries.value?.answer ?? {};
    return this.view.value === "image" && (a || b)
      ? levelsFor(
          this.item,
          [a, b].filter((one) => one !== undefined),
        )
      : undefined;
  });

  readonly #hovered = computed(
    () => this.pointer.value && this.spotAt(this.pointer.value.layer, this.pointer.value.point),
  );

  /** The box whose elements are written out. */
  readonly #labeled = computed((): Box | undefined => {
    const { view, viewport, cursor, item } = this;
    if (view.value === "table")
      return this.#within(
        this.#plane().map((axis, nth) => pageOf(cursor.value[axis], PAGE[nth], item.shape[axis])),
      );
    const hasRoom = viewport.cell.value.every((pixels, nth) => pixels >= LABEL_PIXELS[nth]);
    return hasRoom ? this.#within(viewport.inSight.value) : undefined;
  });

  show(view: View, axes = axesFor(this.item, view)): void {
    batch(() => {
      [this.view.value, this.axes.value, this.pointer.value] = [view, axes, undefined];
      this.viewport.reset();
    });
  }

  /** Moves the cursor, and the view as far as it must; or else `isNear`, so that the element can be read. */
  goTo(index: number[], isNear = false): void {
    batch(() => {
      this.pointer.value = undefined;
      this.cursor.value = this.item.shape.map((length, axis) =>
        Math.min(Math.max(index[axis], 0), length - 1),
      );
      this.viewport.reveal(
        this.#plane().map((axis) => this.cursor.value[axis] ?? 0),
        isNear,
      );
    });
  }

  /** Moves the cursor across and down. */
  step(by: number[]): void {
    this.goTo(this.cursor.value.map((at, axis) => at + (by[this.#plane().indexOf(axis)] ?? 0)));
  }

  /** Goes to an extreme, or to the next NaN or infinity after the cursor, and past the end to the first. */
  seek(layer: Layer, pick: Pick): void {
    const spot = { layer, pick, box: this.scope.value };
    const from = pick === "nan" || pick === "inf" ? offsetIn(spot.box, this.cursor.value) + 1 : 0;
    this.questions.run(
      async () =>
        (await this.questions.ask("find", spot, from)) ?? this.questions.ask("find", spot),
      (index) => index && this.goTo(index, true),
    );
  }

  select(spot?: Spot): void {
    if (spot)
      this.questions.run(
        () => this.questions.ask("find", spot),
        (index) => index && this.goTo(index),
      );
  }

  /** The tiles of a layer, with the finest last. They may be of the last plane while the next is read. */
  tilesOf(layer: Layer): Tile[] {
    const coarse = this.overview.value;
    const fine = this.viewport.isZoomed.value ? this.detail.value : undefined;
    if (
      !coarse ||
      !isSame([coarse.question.view, coarse.question.axes], [this.view.value, this.axes.value])
    )
      return [];
    const fits = fine && isSame({ ...fine.question, grid: 0 }, { ...coarse.question, grid: 0 });
    return [coarse.answer[layer], fits ? fine.answer[layer] : undefined].filter(
      (tile) => tile !== undefined,
    );
  }

  /** The element that is drawn at a point. */
  spotAt(layer: Layer, point: number[], markPixels?: number): Spot | undefined {
    const found = cellAt(this.viewport, this.tilesOf(layer), point, markPixels);
    return found && { layer, box: this.#within(found.part), pick: found.pick };
  }

  #plane(): number[] {
    return [this.axes.value.across ?? -1, this.axes.value.down ?? -1];
  }

  /** The bounds, with this part of the plane. */
  #within(part: Box): Box {
    return this.bounds.value.map((own, axis) => part[this.#plane().indexOf(axis)] ?? own);
  }

  /** Cells of at least a pixel. They start at multiples of their size, so that they stay the same while one pans. */
  #tiling(part: Box, pixels: number[]) {
    const [scales, view] = [this.scales.value, this.view.value];
    if (!scales || view === "table" || plotSize.value.some((size) => size < 1)) return undefined;
    const steps = pixels.map((own) => Math.ceil(1 / own - 1e-9));
    const box = this.#within(
      this.viewport.plane.value.bounds.map(([first, end], nth) => {
        const snap = (place: number, round: (cells: number) => number) =>
          first + round((place - first) / steps[nth]) * steps[nth];
        return [snap(part[nth][0], Math.floor), Math.min(snap(part[nth][1], Math.ceil), end)];
      }),
    );
    const most = box.map(([start, end], axis) =>
      Math.ceil((end - start) / (steps[this.#plane().indexOf(axis)] ?? 1)),
    );
    return {
      grid: { box, most },
      view,
      scales,
      bounds: this.bounds.value,
      axes: this.axes.value,
      layers: this.shown.value,
      levels: this.levels.value,
    };
  }

  #tiles(tiling: () => Tiling | undefined | false) {
    return this.questions.follow(tiling, ({ grid, axes, layers, scales, levels }) =>
      this.questions.each(layers, (layer) =>
        this.questions.ask(
          "tile",
          layer,
          grid.box,
          grid.most,
          axes,
          scales[layer],
          layer === "error" ? undefined : levels,
        ),
      ),
    );
  }
}

interface Tiling {
  grid: { box: Box; most: number[] };
  view: View;
  bounds: Box;
  axes: Axes;
  layers: Layer[];
  scales: Record<Layer, Scale>;
  levels?: Range;
}

/** The stretch of this size that has a position. */
function pageOf(at: number, size: number, length: number): Box[0] {
  const start = at - (at % size);
  return [start, Math.min(start + size, length)];
}
