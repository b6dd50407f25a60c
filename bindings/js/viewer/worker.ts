// Does all the reading, so that the page never waits.

import {
  type Entry,
  type Format,
  open,
  type Tensor,
  type TensorFile,
  type WriteOptions,
} from "../src/index.js";
import { DTYPES } from "../src/tables.js";

/** A file, several that belong together, or a URL. */
export type Input = File[] | string;

/** Some elements in row-major order, as the nearest floats; for what is no number, its length. */
export interface Window {
  values: Float64Array;
  /** For each, whether the other file has another there. */
  differs?: Uint8Array;
}

const PROGRESS_MILLISECONDS = 100;

const files: TensorFile[] = [];
let shown: Tensor[] = [];
let lastProgress = 0;

const callbacks = {
  onWarning: (warning: string) => postMessage({ warning }),
  onProgress(bytes: number) {
    if (performance.now() - lastProgress < PROGRESS_MILLISECONDS) return;
    lastProgress = performance.now();
    postMessage({ bytes });
  },
};

const isReal = ({ dtype }: Entry) => DTYPES[dtype].width > 0 && !dtype.startsWith("complex");

function valuesOf(tensor: Tensor): Float64Array {
  const { data } = isReal(tensor) ? tensor.change({ cast: "f64", round: true }) : tensor;
  if (isReal(tensor)) return data as Float64Array;
  if (!ArrayBuffer.isView(data)) {
    return Float64Array.from(
      data.map((one) => (typeof one !== "string" && "payload" in one ? one.payload : one).length),
    );
  }
  const parts = data as Float64Array;
  return new Float64Array(parts.length / 2).map((_, at) =>
    Math.hypot(parts[2 * at], parts[2 * at + 1]),
  );
}

/** What is equal for two elements just if they are: their bits, or between two dtypes their values. */
function keysOf(tensor: Tensor, other: Tensor): string[] {
  const { data, dtype } = tensor;
  if (dtype !== other.dtype) return Array.from(valuesOf(tensor), String);
  if (!ArrayBuffer.isView(data)) return data.map((one) => JSON.stringify(one));
  const [bytes, { width }] = [new Uint8Array(data.buffer), DTYPES[dtype]];
  return Array.from({ length: bytes.length / width }, (_, at) =>
    String.fromCharCode(...bytes.subarray(at * width, (at + 1) * width)),
  );
}

/** Schemas among the files say how to read the rest: as one message, or else as a log. */
async function openWithSchema(input: Input): Promise<TensorFile> {
  const options = { skipUnsupported: true, ...callbacks };
  const schemas =
    typeof input === "string" ? [] : input.filter(({ name }) => /\.b?fbs$/.test(name));
  if (schemas.length === 0) return open(input, options);
  const texts = (await Promise.all(schemas.map((file) => file.text()))).join();
  const isIncluded = ({ name }: File) => Number(texts.includes(`"${name}"`));
  const schema: Record<string, ArrayBuffer> = {};
  for (const file of schemas.toSorted((a, b) => isIncluded(a) - isIncluded(b)))
    schema[file.name] = await file.arrayBuffer();
  const messages = (input as File[]).filter((file) => !schemas.includes(file));
  return open(messages, { ...options, schema }).catch((error: Error) => {
    if (!error.message.includes("sizePrefixed")) throw error;
    return open(messages, { ...options, schema, sizePrefixed: true });
  });
}

const actions = {
  async open(side: number, input: Input) {
    files.length = side;
    const file = await openWithSchema(input);
    files[side] = file;
    return { entries: file.entries, format: file.format, metadata: file.metadata };
  },

  stats: async (position: number) =>
    isReal(files[0].entries[position])
      ? files[0].stats(position, { bins: 64, ...callbacks })
      : null,

  /** `positions` has the tensor's in each file that has it with this shape. */
  async window(positions: number[], slice: string, transpose: number[]): Promise<Window> {
    const options = transpose.length ? { slice, transpose, ...callbacks } : callbacks;
    shown = await Promise.all(
      positions.map((position, side) => files[side].load(position, options)),
    );
    const [a, b] = shown;
    if (!b) return { values: valuesOf(a) };
    const others = keysOf(b, a);
    return {
      values: valuesOf(a),
      differs: Uint8Array.from(keysOf(a, b), (key, at) => Number(key !== others[at])),
    };
  },

  /** The exact text of the last window's elements at a slice, for each file. */
  values: async (slice: string) =>
    shown.map((tensor) => String(slice ? tensor.change({ slice }) : tensor)),

  diff: async () => files[0].diff(files[1], { all: true, ...callbacks }),

  convert: async (format: Format, tensors: number[], options: WriteOptions) =>
    files[0].convert(format, { tensors, ...options, ...callbacks }),
};

export type Actions = typeof actions;

addEventListener("message", async ({ data: { action, parameters } }) => {
  try {
    const work = actions[action as keyof Actions] as (...parameters: unknown[]) => Promise<unknown>;
    postMessage({ done: { result: await work(...parameters) } });
  } catch (error) {
    postMessage({ done: { error: (error as Error).message } });
  }
});
postMessage({ done: {} });
