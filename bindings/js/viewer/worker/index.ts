// A worker's end of a lane. It listens at once, while the library still loads.

import type { Origin, Refusal } from "../types.js";

export interface Question {
  action: string;
  /** A number stands for the origin at that place in the last question. */
  origins: (Origin | number | undefined)[];
  parameters: unknown[];
}

export type Reply =
  { result: unknown } | { refusal: Refusal } | { bytes: number } | { part: unknown };

const loading = import("./actions.js");
let known: (Origin | undefined)[] = [];

/** Only the library's own words are shown, and never a browser's exception. */
function refusalOf(error: unknown): Refusal {
  const { kind, reason, remedies } = error as Partial<Refusal>;
  if (reason && remedies) return { kind, reason, remedies };
  console.error(error);
  const isMemory = error instanceof RangeError;
  return {
    reason: isMemory
      ? "the browser has too little memory for this"
      : "the viewer has failed; reload the page",
    remedies: [],
  };
}

addEventListener("message", async ({ data }: MessageEvent<Question>) => {
  try {
    known = data.origins.map((origin) => (typeof origin === "number" ? known[origin] : origin));
    const actions = new (await loading).Actions(known as Origin[]);
    postMessage({
      result: await Reflect.get(actions, data.action).apply(actions, data.parameters),
    });
  } catch (error) {
    postMessage({ refusal: refusalOf(error) });
  }
});
