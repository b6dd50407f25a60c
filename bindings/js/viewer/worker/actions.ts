// What the page may ask of a worker. Every measure is the library's.

import { joined } from "../../src/elements.js";
import { check, TensorwireError } from "../../src/errors.js";
import { convert, diff } from "../../src/file.js";
import { call, type Request } from "../../src/module.js";
import type { Source } from "../../src/sources.js";
import { OPTIONS } from "../../src/tables.js";
import type { Range, Scale } from "../colors.js";
import { size } from "../text.js";
import type {
  Axes,
  Box,
  Compared,
  Histogram,
  Layer,
  Options,
  Origin,
  Spot,
  Subject,
  Summary,
} from "../types.js";
import { sourceOf, survey } from "./opening.js";
import { type Cells, paint } from "./paint.js";
import { samples } from "./samples.js";

const REPORT_MILLISECONDS = 100;
const BINS = 64;
const SIDES = { a: [0], b: [1], error: [0, 1] };

const sources = new WeakMap<Origin, Source>();

/** Gives a function that says whether it is time for another report to the page. */
function reportTimer(): () => boolean {
  let last = performance.now();
  return () => {
    const isDue = performance.now() - last > REPORT_MILLISECONDS;
    if (isDue) last = performance.now();
    return isDue;
  };
}

export class Actions {
  readonly #isDue = reportTimer();
  readonly #callbacks = {
    onWarning() {},
    onProgress: (bytes: number) => this.#isDue() && postMessage({ bytes }),
  };

  constructor(private readonly origins: Origin[]) {}

  samples = samples;

  open = () => survey(this.origins[0], this.#callbacks);

  /** Lists the inputs before a measure needs them. */
  async prepare(): Promise<void> {
    for (const side of this.origins.keys())
      await call({ action: "load", sources: [await this.#source(side)], chosen: [] });
  }

  async summary(subject: Subject, layer: Layer, box: Box): Promise<Summary> {
    return (await this.#measure<Summary>("summary", subject, layer, box)).result;
  }

  async histogram(subject: Subject, layer: Layer, box: Box, range: Range): Promise<Histogram> {
    return (await this.#measure<Histogram>("histogram", subject, layer, box, { bins: BINS, range }))
      .result;
  }

  /** The index of the element at a spot, from a position in its box on. */
  async find(subject: Subject, { layer, box, pick }: Spot, from = 0): Promise<number[] | null> {
    const start = box.map(([start]) => start);
    if (pick === "first") return start;
    const { result } = await this.#measure<number[] | null>("find", subject, layer, box, {
      landmark: pick,
      from,
    });
    return result?.map((at, axis) => start[axis] + at) ?? null;
  }

  /** Each element of a box, exactly. */
  async texts(subject: Subject, layer: Layer, box: Box): Promise<string[]> {
    if (layer !== "error")
      return (await this.#measure<string[]>("texts", subject, layer, box)).result;
    const { first } = await this.#reduce(
      subject,
      layer,
      box,
      box.map(([start, end]) => end - start),
    );
    const isWide = subject.items.some((item) => item?.dtype === "i64" || item?.dtype === "u64");
    const sign = (error: number) =>
      isWide && Number.isInteger(error) && !Number.isSafeInteger(error) ? "≈" : "";
    return Array.from(first, (error) => sign(error) + String(error).replace("Infinity", "inf"));
  }

  /** `most` is the number of cells along each axis. With levels it is an image, and else a heatmap. */
  async tile(
    subject: Subject,
    layer: Layer,
    box: Box,
    most: number[],
    axes: Axes,
    scale: Scale,
    levels?: Range,
  ) {
    return paint(
      await this.#reduce(subject, layer, box, most),
      box,
      axes,
      scale,
      layer === "error",
      levels,
    );
  }

  /** Takes the positions of pairs, and whether their dtypes differ. It posts the results some at a time. */
  async compare(pairs: [number, number, boolean][]): Promise<void> {
    const sources = [await this.#source(0), await this.#source(1)];
    const isDue = reportTimer();
    const results: Compared[] = [];
    for (const [a, b, hasTwoDtypes] of pairs) {
      const options = {
        all: true,
        ignoreDimNames: true,
        atol: hasTwoDtypes ? 0 : undefined,
        ...this.#callbacks,
      };
      try {
        results.push({ difference: (await diff({ sources, chosen: [a, b], options }))[0] });
      } catch (error) {
        if (!(error instanceof TensorwireError) || error.kind === "Io") throw error;
        results.push({ refusal: { reason: error.reason, remedies: [] } });
      }
      if (isDue()) postMessage({ part: results.splice(0) });
    }
    postMessage({ part: results });
  }

  /** Opens the input as the command would, so that nothing is left out or dequantized unasked.
   * The chosen positions are among `count` tensors. */
  async convert(to: string, options: Options, chosen: number[] | undefined, count: number) {
    const within = (...groups: string[]) =>
      Object.fromEntries(
        OPTIONS.filter(({ group }) => groups.includes(group))
          .map(({ name }) => [name, options[name]])
          .filter(([, value]) => value !== undefined),
      );
    const sources = [await sourceOf(this.origins[0], false, within("Reading", "Limits"))];
    const listing = await call({ action: "list", sources, options: this.#callbacks });
    check(
      !chosen || listing.tensors.length === count,
      "read this way it has other tensors, so download all of them",
    );
    const writing = { ...within("Changing", "Writing", "Limits"), to, ...this.#callbacks };
    const { blob, notes } = await convert({ sources, chosen, options: writing });
    // A browser that has no room for a blob says so only when that is read.
    await blob
      .slice(-1)
      .arrayBuffer()
      .catch(() => {
        const way = "choose fewer tensors, or convert them with the tensorwire command";
        throw new TensorwireError(
          "OutOfMemory",
          `this browser has no room for ${size(blob.size)}; ${way}`,
        );
      });
    return { blob, notes: [...listing.notes, ...notes] };
  }

  async #source(side: number): Promise<Source> {
    const origin = this.origins[side];
    const source = sources.get(origin) ?? (await sourceOf(origin, true));
    sources.set(origin, source);
    return source;
  }

  async #measure<T>(
    action: Request["action"],
    { items, keeps }: Subject,
    layer: Layer,
    box: Box,
    more = {},
  ) {
    const slice = box.map(([start, end]) => `${start}:${end}`).join() || null;
    return call<T>({
      action,
      sources: await Promise.all(SIDES[layer].map((side) => this.#source(side))),
      chosen: SIDES[layer].map((side) => items[side]?.position ?? 0),
      measure: { slice, keeps, ...more },
      options: this.#callbacks,
    });
  }

  async #reduce(subject: Subject, layer: Layer, box: Box, size: number[]): Promise<Cells> {
    type Grid = { shape: number[]; steps: number[] };
    const { result, output } = await this.#measure<Grid>("reduce", subject, layer, box, { size });
    const { buffer } = joined(output);
    const count = result.shape.reduce((all, length) => all * length, 1);
    const [first, min, max] = [0, 1, 2].map(
      (nth) => new Float64Array(buffer, 8 * count * nth, count),
    );
    return { ...result, first, min, max, nan: new Uint8Array(buffer, 24 * count) };
  }
}
