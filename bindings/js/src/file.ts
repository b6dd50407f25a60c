import { check } from "./errors.js";
import { type Callbacks, call, type Entry, plain, type Request } from "./module.js";
import type { SchemaOptions } from "./schema.js";
import { BlobSource, type Source, WebSource } from "./sources.js";
import type { Changing, Comparing, FORMATS, Limits, Reading, Writing } from "./tables.js";
import { type ChangeOptions, only, type Stats, type Tensor, tensorsOf } from "./tensor.js";

export type Format = (typeof FORMATS)[number]["name"];
export type ReadOptions = Reading & SchemaOptions & Changing & Limits & Callbacks;
export type WriteOptions = Changing & Writing & SchemaOptions & Limits & Callbacks;

export interface OpenOptions extends ReadOptions {
  /** By default the signature tells the format, else the name, else the content. */
  format?: Format;
  /** Makes the requests for a URL, if they need your headers or a signal. */
  fetch?: typeof fetch;
}

export interface Difference {
  message: string;
  /** Where the tensor is in the `entries` of each side, if it is there. */
  positions: [number | null, number | null];
  /** The index of the first element that differs, unless the dtypes, shapes or names do. */
  element: number[] | null;
  /** With the option `all`, the number of elements that differ, and of those that do by a NaN or an infinity. */
  count: number | null;
  notFinite: number | null;
  /** The largest distance among the others, and its index. */
  maxError: number | null;
  maxAt: number[] | null;
  /** ‖B − A‖ / ‖A‖, over the elements that are finite on both sides. */
  relativeError: number | null;
}

/** An open input. Only its headers have been read, and there is nothing to close. */
export class TensorFile {
  readonly #source: Source;
  readonly #positions = new Map<string | null, number | "several">();

  private constructor(
    source: Source,
    readonly entries: readonly Entry[],
    readonly format: Format,
    /** The file's own metadata. */
    readonly metadata: Readonly<Record<string, string>>,
  ) {
    this.#source = source;
    for (const [position, { name }] of entries.entries()) {
      this.#positions.set(name, this.#positions.has(name) ? "several" : position);
    }
  }

  /** Opens a blob, a file, several files as one folder, or a URL. */
  static async open(
    input: Blob | Iterable<File> | URL | string,
    options: OpenOptions = {},
  ): Promise<TensorFile> {
    const { format: from, fetch, onWarning, onProgress, ...rest } = options;
    const reading = plain({ ...rest, from });
    const source =
      typeof input === "string" || input instanceof URL
        ? new WebSource(urlOf(input), { options: reading }, fetch)
        : new BlobSource(blobsOf(input), { options: reading });
    type Listed = { format: Format; metadata: Record<string, string> };
    const { tensors, result } = await call<Listed>({
      action: "list",
      sources: [source],
      options: { onWarning, onProgress },
    });
    return new TensorFile(
      source,
      tensors.map(({ entry }) => entry),
      result.format,
      result.metadata,
    );
  }

  /** Reads a tensor, by its name or its position. With a `slice`, it reads only what that needs. */
  async load(which: string | number, options: ChangeOptions = {}): Promise<Tensor> {
    return only(tensorsOf(await call({ action: "load", ...this.#choose([which]), options })));
  }

  async stats(
    which: string | number,
    { bins = 0, ...options }: ChangeOptions & { bins?: number } = {},
  ): Promise<Stats> {
    const request = { ...this.#choose([which]), options, measure: { bins } };
    return only((await call<Stats[]>({ action: "stats", ...request })).result);
  }

  /** Writes all the tensors, or the chosen ones, in a format. */
  async convert(
    format: Format,
    { tensors, ...options }: WriteOptions & { tensors?: readonly (string | number)[] } = {},
  ): Promise<Blob> {
    const writing = { ...options, to: format };
    return (await convert({ ...this.#choose(tensors), options: writing })).blob;
  }

  /** Gives the first difference from another input, or with the option `all` each tensor's. */
  async diff(other: TensorFile, options: Comparing & Callbacks = {}): Promise<Difference[]> {
    return diff({ sources: [this.#source, other.#source], options });
  }

  #choose(all?: readonly (string | number)[]): { sources: Source[]; chosen?: number[] } {
    const position = (which: string | number) => {
      const found = typeof which === "number" ? which : this.#positions.get(which);
      check(
        found !== "several",
        `several tensors are named ${JSON.stringify(which)}; give a position`,
      );
      check(
        found !== undefined && this.entries[found],
        `there is no tensor ${JSON.stringify(which)}`,
      );
      return found;
    };
    return { sources: [this.#source], chosen: all?.map(position) };
  }
}

/** A browser can move blobs to its disk, but only one at a time, so a large output is made of several. */
export async function convert(request: Omit<Request, "action">) {
  const { blobs, output, notes } = await call({
    ...request,
    action: "encode",
    blobBytes: 32 << 20,
  });
  return { blob: new Blob([...blobs, ...output]), notes };
}

export async function diff(request: Omit<Request, "action">): Promise<Difference[]> {
  const { result } = await call<Difference[]>({ ...request, action: "diff" });
  const number = (text: unknown) => (text === null ? null : Number(text));
  return result.map((one) => ({
    ...one,
    maxError: number(one.maxError),
    relativeError: number(one.relativeError),
  }));
}

export function urlOf(input: URL | string): URL {
  const base = globalThis.location?.href;
  const url = URL.canParse(input, base) ? new URL(input, base) : undefined;
  const isWeb = url && ["http:", "https:", "blob:"].includes(url.protocol);
  check(isWeb, "open takes a blob or an http(s) URL; for a path in Node, use fs.openAsBlob");
  return url;
}

function blobsOf(input: Blob | Iterable<File>): Blob[] {
  const isList = Symbol.iterator in Object(input) && !ArrayBuffer.isView(input);
  const blobs = isList ? [...(input as File[])] : [input as Blob];
  check(
    blobs.every((blob) => typeof blob?.size === "number"),
    "open takes a blob or a URL; for bytes, use decode",
  );
  return blobs;
}
