// From numbers to pixels.

import type { Window } from "./worker.js";

type Color = [number, number, number];

// style.css has these four for the legend.
const NAN: Color = [255, 0, 255];
const ABOVE: Color = [0, 224, 0];
const BELOW: Color = [0, 224, 224];
const DIFFERS: Color = [255, 208, 0];

const GRAYS: Color[] = [
  [0, 0, 0],
  [255, 255, 255],
];
const BLUES: Color[] = [
  [247, 247, 247],
  [90, 150, 205],
  [8, 48, 107],
];
const SIGNED: Color[] = [
  [8, 48, 107],
  [90, 150, 205],
  [247, 247, 247],
  [220, 110, 80],
  [110, 0, 30],
];

export class Scale {
  readonly low: number;
  readonly high: number;
  private readonly colors: Color[];

  /**
   * A heatmap leaves out the furthest two of every thousand values, which would make the rest look
   * alike, and has 0 in its middle if it has both signs. An image of bytes is shown as it is.
   */
  constructor(values: Float64Array, isImage: boolean, isBytes: boolean) {
    const finite = values.filter(Number.isFinite).sort();
    const far = Math.floor(finite.length / 1000);
    const skipped = isImage || finite[far] === finite.at(-1 - far) ? 0 : far;
    let [low, high] = [finite[skipped] ?? 0, finite.at(-1 - skipped) ?? 0];
    const isSigned = !isImage && low < 0 && high > 0;
    if (isSigned) [low, high] = [Math.min(low, -high), Math.max(high, -low)];
    [this.low, this.high] = isImage && isBytes ? [0, 255] : [low, high];
    this.colors = isImage ? GRAYS : isSigned ? SIGNED : BLUES;
  }

  private share(value: number): number {
    // Halves keep the width of any range finite.
    const share = (value / 2 - this.low / 2) / (this.high / 2 - this.low / 2) || 0;
    return Math.min(Math.max(share, 0), 1);
  }

  colorAt(share: number): Color {
    const place = share * (this.colors.length - 1);
    const [from, to] = [this.colors[Math.floor(place)], this.colors[Math.ceil(place)]];
    return from.map((part, at) => part + (to[at] - part) * (place % 1)) as Color;
  }

  /** A pixel for each `channels` values. */
  paint({ values, differs }: Window, channels: number, image: ImageData): void {
    const palette = Array.from({ length: 256 }, (_, level) => this.colorAt(level / 255));
    const pixels = image.data.fill(255);
    for (let pixel = 0; pixel * channels < values.length; pixel++) {
      const start = pixel * channels;
      let mark: Color | undefined;
      for (let at = start; at < start + channels; at++) {
        if (!Number.isFinite(values[at]))
          mark = values[at] > 0 ? ABOVE : values[at] < 0 ? BELOW : NAN;
        else if (differs?.[at]) mark ??= DIFFERS;
      }
      const color =
        mark ?? (channels === 1 && palette[Math.round(255 * this.share(values[start]))]);
      for (let part = 0; part < 3; part++) {
        pixels[4 * pixel + part] = color ? color[part] : 255 * this.share(values[start + part]);
      }
    }
  }
}
