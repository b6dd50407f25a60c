// Shows that work is under way, and how it has failed.

import { comparison, conversion, Stopped, statistics } from "./client.js";
import { element } from "./page.js";

const [status, progress, stop] = [
  element("status"),
  element<HTMLProgressElement>("progress"),
  element("stop"),
];
const running: { label: string; bytes?: number }[] = [];
let resting = status.textContent ?? "";

function show(): void {
  status.textContent = running.at(-1)?.label ?? resting;
  progress.hidden = stop.hidden = running.length === 0;
  progress.removeAttribute("value");
}

/** Sets what the page says while nothing is under way. */
export function say(text: string): void {
  resting = text;
  show();
}

/** Runs work that reads about this many bytes. Without a label, only its failure is shown. */
export async function task(
  work: () => Promise<void>,
  label?: string,
  bytes?: number,
): Promise<void> {
  const own = { label: `${label}…`, bytes };
  if (label) running.push(own);
  show();
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Stopped)) element("error").textContent = (error as Error).message;
  }
  if (label) running.splice(running.indexOf(own), 1);
  show();
}

progress.addEventListener("read", (event) => {
  const [read, last] = [(event as CustomEvent<number>).detail, running.at(-1)];
  if (last?.bytes) progress.value = read / last.bytes;
});

stop.addEventListener("click", () => {
  for (const client of [statistics, comparison, conversion]) client.stop();
});
