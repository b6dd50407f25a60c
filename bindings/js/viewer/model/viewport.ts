// Which part of a plane is in sight. Pairs have the axis across first; points are in CSS pixels.

import { computed, type ReadonlySignal, signal } from "@preact/signals";
import type { Box } from "../types.js";

/** An element this wide has room for its number. */
const [READABLE_PIXELS, MAX_PIXELS] = [64, 112];

/** The size of each plot, without its ticks. */
export const plotSize = signal([0, 0]);

export interface Plane {
  bounds: Box;
  keepsSquare: boolean;
  isLine: boolean;
}

/** A plane is stretched to fill its plot. Zooming widens the narrower side of its elements, until they are square. */
export class Viewport {
  readonly #view = signal({ zoom: 1, start: [0, 0] });
  readonly isZoomed = computed(() => this.#view.value.zoom > 1);

  constructor(readonly plane: ReadonlySignal<Plane>) {}

  /** The pixels of an element when all are in sight. */
  readonly fit = computed(() => {
    const { bounds, keepsSquare, isLine } = this.plane.value;
    const fit = bounds.map(([start, end], axis) => plotSize.value[axis] / (end - start));
    if (isLine) return fit;
    return fit.map((own) => Math.min(keepsSquare ? Math.min(...fit) : own, MAX_PIXELS));
  });

  readonly #base = computed(() =>
    this.plane.value.isLine ? this.fit.value[0] : Math.min(...this.fit.value),
  );

  /** The pixels of an element now. */
  readonly cell = computed(() =>
    this.fit.value.map((fit) => Math.max(fit, this.#base.value * this.#view.value.zoom)),
  );

  /** The place, in elements, of the plot's corner. A plane that leaves room lies in the middle. */
  readonly start = computed(() =>
    this.plane.value.bounds.map(([start, end], axis) => {
      const room = end - start - plotSize.value[axis] / this.cell.value[axis];
      return (
        start +
        (room < 0 ? room / 2 : Math.min(Math.max(this.#view.value.start[axis] - start, 0), room))
      );
    }),
  );

  /** The elements that are in sight. */
  readonly inSight = computed(() =>
    this.plane.value.bounds.map(([start, end], axis): [number, number] => [
      Math.max(Math.floor(this.placeAt(0, axis)), start),
      Math.min(Math.ceil(this.placeAt(plotSize.value[axis], axis)), end),
    ]),
  );

  placeAt(pixel: number, axis: number): number {
    return this.start.value[axis] + pixel / this.cell.value[axis];
  }

  pixelOf(place: number, axis: number): number {
    return (place - this.start.value[axis]) * this.cell.value[axis];
  }

  /** Zooms, and brings what lies at one point to another. */
  move(ratio: number, from = plotSize.value.map((size) => size / 2), to = from): void {
    this.#show(
      this.#view.value.zoom * ratio,
      from.map((pixel, axis) => this.placeAt(pixel, axis)),
      to,
    );
  }

  reset(): void {
    this.#view.value = { zoom: 1, start: [0, 0] };
  }

  /** Brings an element into sight, or to the middle and near enough to be read. */
  reveal(element: number[], isNear: boolean): void {
    const places = element.map((at) => at + 0.5);
    const points = places.map((place, axis) => {
      const [size, half] = [plotSize.value[axis], this.cell.value[axis] / 2];
      return isNear ? size / 2 : Math.min(Math.max(this.pixelOf(place, axis), half), size - half);
    });
    this.#show(
      Math.max(this.#view.value.zoom, isNear ? READABLE_PIXELS / this.#base.value : 1),
      places,
      points,
    );
  }

  #show(wanted: number, places: number[], points: number[]): void {
    if (!(this.#base.value > 0)) return;
    const zoom = Math.max(Math.min(wanted, MAX_PIXELS / this.#base.value), 1);
    const start = places.map(
      (place, axis) =>
        place - points[axis] / Math.max(this.fit.value[axis], this.#base.value * zoom),
    );
    this.#view.value = { zoom, start };
  }
}
