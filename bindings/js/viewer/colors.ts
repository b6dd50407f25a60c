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

  /** A heatmap of both signs has 0 in its middle. An image of bytes is shown as it is. */
  constructor(values: Float64Array, isImage: boolean, isBytes: boolean) {
    const finite = values.filter(Number.isFinite);
    let low = finite.reduce((least, value) => Math.min(least, value), finite[0] ?? 0);
    let high = finite.reduce((most, value) => Math.max(most, value), low);
    const isSigned = !isImage && low < 0 && high > 0;
    if (isSigned) [low, high] = [Math.min(low, -high), Math.max(high, -low)];
    [this.low, this.high] = isImage && isBytes ? [0, 255] : [low, high];
    this.colors = isImage ? GRAYS : isSigned ? SIGNED : BLUES;
  }

  private share(value: number): number {
    // Halves keep the width of any range finite.
    return (value / 2 - this.low / 2) / (this.high / 2 - this.low / 2) || 0;
  }

  colorAt(share: number): Color {
    const place = share * (this.colors.length - 1);
    const [from, to] = [this.colors[Math.floor(place)], this.colors[Math.ceil(place)]];
    return from.map((part, at) => part + (to[at] - part) * (place % 1)) as Color;
  }

  /** A pixel for each `channels` values. */
  paint({ values, differs }: Window, channels: number, image: ImageData): void {
    for (let pixel = 0; pixel * channels < values.length; pixel++) {
      const [start, end] = [pixel * channels, (pixel + 1) * channels];
      const own = [...values.subarray(start, end)];
      const odd = own.find((value) => !Number.isFinite(value));
      let color: number[];
      if (odd !== undefined) color = odd > 0 ? ABOVE : odd < 0 ? BELOW : NAN;
      else if (differs?.subarray(start, end).includes(1)) color = DIFFERS;
      else if (channels > 1) color = own.slice(0, 3).map((value) => 255 * this.share(value));
      else color = this.colorAt(this.share(own[0]));
      image.data.set([...color, 255], 4 * pixel);
    }
  }
}
