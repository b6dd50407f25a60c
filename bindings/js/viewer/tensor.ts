// One tensor: its labels, its statistics and its histogram.

import type { Stats } from "../src/index.js";
import { DTYPES } from "../src/tables.js";
import { statistics } from "./client.js";
import type { Row } from "./list.js";
import { element, showTerms, typeOf, visible } from "./page.js";
import { plane } from "./plane.js";
import { task } from "./tasks.js";

export function showTensor(row?: Row): void {
  statistics.stop();
  element("error").replaceChildren();
  element("tensor").hidden = !row;
  if (!row) return;
  const { entry, position } = row;
  const names = entry.dimNames.some(Boolean)
    ? `, axes ${entry.dimNames.map((name) => visible(name ?? "_")).join(", ")}`
    : "";
  const count = entry.shape.reduce((all, size) => all * size, 1);
  element("name").textContent = row.name;
  element("summary").textContent =
    `${typeOf(entry)}${names}, ${count.toLocaleString("en")} element${count === 1 ? "" : "s"}`;
  element("difference").textContent = row.difference?.message ?? "";
  element("numbers").hidden = true;
  showTerms(element("metadata"), Object.entries({ ...row.fileMetadata, ...entry.metadata }));
  plane.show(row);
  if (position < 0) return;
  const work = async () => showStats(await statistics.ask("stats", position));
  void task(work, "Computing statistics", 2 * count * DTYPES[entry.dtype].width);
}

function showStats(stats: Stats | null): void {
  if (!stats) return;
  const short = (value: number | null) =>
    value === null ? "none" : String(Number(value.toPrecision(6)));
  const [min, max] = stats.integerRange ?? [stats.min, stats.max].map(short);
  const terms = {
    min,
    max,
    mean: short(stats.mean),
    std: short(stats.std),
    NaN: stats.nan,
    infinite: stats.inf,
    zeros: stats.zeros,
  };
  showTerms(
    element("stats"),
    Object.entries(terms).map(([term, value]) => [term, String(value)]),
  );
  element("numbers").hidden = false;

  const canvas = element<HTMLCanvasElement>("histogram");
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  const [most, width] = [Math.max(...stats.histogram, 1), canvas.width / stats.histogram.length];
  context.reset();
  context.fillStyle = "#4a7fc1";
  for (const [bin, count] of stats.histogram.entries()) {
    context.fillRect(
      bin * width,
      canvas.height,
      width - 1,
      -Math.ceil((count / most) * canvas.height),
    );
  }
  canvas.title = canvas.ariaLabel = `Histogram from ${min} to ${max}`;
}
