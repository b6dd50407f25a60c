// The WebAssembly module, and one call to it. `wasm/host.rs` is the other side.

import { decoder, encoder } from "./elements.js";
import { check, type ErrorKind, type Remedy, TensorwireError, wellFormed } from "./errors.js";
import { filesOf } from "./schema.js";
import type { Source } from "./sources.js";
import type { DTYPES } from "./tables.js";

export type DType = keyof typeof DTYPES;

/** A tensor without its elements. */
export interface Entry {
  readonly name: string | null;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly dimNames: readonly (string | null)[];
  readonly metadata: Readonly<Record<string, string>>;
}

export interface Callbacks {
  /** Takes what there is to tell, such as that a name was left out. By default it is `console.warn`. */
  onWarning?: (message: string) => void;
  /** Takes the number of bytes that the call has read so far. */
  onProgress?: (bytes: number) => void;
}

export interface Request {
  action:
    | ("list" | "decode" | "load" | "preview" | "stats" | "encode" | "diff")
    | ("start" | "push" | "finish")
    | ("survey" | "summary" | "histogram" | "reduce" | "find" | "texts");
  sources: Source[];
  chosen?: number[];
  options?: Callbacks;
  /** The fields of `Measure` in `wasm/measures.rs`. */
  measure?: object;
  format?: string;
  /** Each so many bytes of the output become one of the answer's blobs. */
  blobBytes?: number;
}

export interface Answer<T> {
  result: T;
  tensors: { entry: Entry; bytes: Uint8Array<ArrayBuffer> }[];
  blobs: Blob[];
  output: Uint8Array<ArrayBuffer>[];
  /** The warnings, without the options that bear on them. */
  notes: string[];
}

interface Event {
  result?: unknown;
  error?: {
    kind: ErrorKind;
    message: string;
    offset?: number;
    reason?: string;
    remedies?: Remedy[];
  };
  warning?: string;
  note?: string;
}

/** The metadata is null if the tensor before had the same. The size is null if no elements follow. */
type Header = [
  name: string | null,
  dtype: DType,
  shape: number[],
  dimNames: Entry["dimNames"],
  metadata: Entry["metadata"] | null,
  size: number | null,
];

interface Exports {
  memory: WebAssembly.Memory;
  call(length: number): void;
}

/** WebAssembly's memory never shrinks, so an instance that has grown past this is let go. */
const MAX_KEPT_BYTES = 256 << 20;

async function compile(): Promise<WebAssembly.Module> {
  const url = new URL("./tensorwire.wasm", import.meta.url);
  // An import of node:fs would trouble bundlers.
  const files = url.protocol === "file:" && globalThis.process?.getBuiltinModule("node:fs");
  if (files) return WebAssembly.compile(new Uint8Array(files.readFileSync(url)));
  const response = await fetch(url);
  if (!response.ok) throw new TensorwireError("Io", `${url.pathname} gives ${response.status}`);
  return WebAssembly.compile(await response.arrayBuffer());
}

const compiled = await compile();
let idle: Instance | undefined;

/** One run of a request. It ends early if a source has to wait for bytes. */
class Run<T> {
  readonly answer: Answer<T> = {
    result: null as T,
    tensors: [],
    blobs: [],
    output: [],
    notes: [],
  };
  readonly warnings: string[] = [];
  failure?: { cause: unknown };
  mustWait = false;
  private filled = 0;
  private bytesRead = 0;

  constructor(
    readonly request: Request,
    /** What Rust receives next. */
    public json: string,
  ) {}

  /** The most bytes that the JSON can take in UTF-8. */
  get room(): number {
    return 3 * this.json.length;
  }

  source(id: number): Source {
    return this.request.sources.find((source) => source.id === id) as Source;
  }

  take(event: Event | Header): undefined {
    if (Array.isArray(event)) return this.start(event);
    const { result, error, warning, note } = event;
    if (error) throw new TensorwireError(error.kind, error.message, error);
    if (warning) this.warnings.push(warning);
    if (note) this.answer.notes.push(note);
    if (result !== undefined) this.answer.result = result as T;
  }

  private start([name, dtype, shape, dimNames, own, size]: Header): undefined {
    const metadata = Object.freeze(own ?? this.answer.tensors.at(-1)?.entry.metadata ?? {});
    const entry = { name, dtype, shape, dimNames, metadata };
    this.answer.tensors.push({ entry, bytes: new Uint8Array(size ?? 0) });
    this.filled = 0;
  }

  write(bytes: Uint8Array): void {
    const tensor = this.answer.tensors.at(-1);
    if (tensor) tensor.bytes.set(bytes, this.filled);
    else this.answer.output.push(bytes.slice());
    this.filled += bytes.length;
    if (this.filled < (this.request.blobBytes ?? Number.POSITIVE_INFINITY)) return;
    this.answer.blobs.push(new Blob(this.answer.output.splice(0)));
    this.filled = 0;
  }

  read(source: number, file: number, offset: number, into: Uint8Array): boolean {
    const isRead = this.source(source).files[file].read(offset, into);
    this.mustWait ||= !isRead;
    this.bytesRead += into.length;
    if (isRead) this.request.options?.onProgress?.(this.bytesRead);
    return isRead;
  }

  locate(source: number, path: string): number {
    const file = this.source(source).locate(path);
    this.mustWait ||= file === undefined;
    return file ?? -1;
  }

  list(source: number, path: string): number {
    const entries = this.source(source).list(path);
    if (!entries) return entries === null ? -1 : -2;
    this.json = JSON.stringify([...entries]);
    return this.room;
  }
}

export class Instance {
  private readonly exports: Exports;
  private current?: Run<unknown>;

  constructor() {
    // Growing the memory detaches its views, so each is made when it is needed.
    const bytes = (start: number, length: number) =>
      new Uint8Array(this.exports.memory.buffer, start >>> 0, length >>> 0);
    const text = (start: number, length: number) => decoder.decode(bytes(start, length));
    const host: Record<string, (run: Run<unknown>, ...numbers: number[]) => unknown> = {
      receive: (run, into, length) => encoder.encodeInto(run.json, bytes(into, length)).written,
      emit: (run, start, length) => run.take(JSON.parse(text(start, length))),
      write: (run, start, length) => run.write(bytes(start, length)),
      locate: (run, source, start, length) => run.locate(source, text(start, length)),
      list: (run, source, start, length) => run.list(source, text(start, length)),
      size: (run, source, file) => run.source(source).files[file].size,
      read: (run, source, file, offset, into, length) =>
        run.read(source, file, offset, bytes(into, length)),
      will_read: (run, source, file, start, end) =>
        run.source(source).files[file].willRead?.(start, end),
      has_failed: (run) => run.mustWait || run.failure !== undefined,
    };
    const guarded = Object.entries(host).map(([name, work]) => [name, this.guard(work)]);
    const instance = new WebAssembly.Instance(compiled, { host: Object.fromEntries(guarded) });
    this.exports = instance.exports as unknown as Exports;
  }

  /** An exception must not pass through Rust's frames, so the first waits until the call returns. */
  private guard(work: (run: Run<unknown>, ...numbers: number[]) => unknown) {
    return (...numbers: number[]) => {
      const run = this.current as Run<unknown>;
      try {
        return work(run, ...numbers);
      } catch (cause) {
        // A run that has to wait ends in an error that means nothing.
        if (!run.mustWait) run.failure ??= { cause };
        return 0;
      }
    };
  }

  /** Tells whether the instance is still of use, which it isn't after a trap. */
  perform(run: Run<unknown>): boolean {
    this.current = run;
    try {
      this.exports.call(run.room);
      return true;
    } catch (cause) {
      const message = "the input is damaged, or needs more memory than there is";
      if (!run.mustWait)
        run.failure ??= { cause: new TensorwireError("Internal", message, { cause }) };
      return false;
    } finally {
      this.current = undefined;
    }
  }

  get isSmall(): boolean {
    return this.exports.memory.buffer.byteLength <= MAX_KEPT_BYTES;
  }
}

/** Options as `wasm/options.rs` takes them. The order of pairs counts, so they become lists. */
export function plain(options: object = {}): object {
  const value = (given: unknown): unknown => {
    if (given === undefined || given === null) return null;
    if (typeof given === "object")
      return (Symbol.iterator in given ? [...(given as unknown[])] : Object.entries(given)).map(
        value,
      );
    // A whole number stays one. Any other goes as text, since JSON has no NaN.
    const isNumber = typeof given === "number" || typeof given === "bigint";
    return isNumber && Number.isSafeInteger(Number(given)) ? Number(given) : String(given);
  };
  const all: Record<string, unknown> = {};
  for (const name of Object.keys(options)) {
    const one = Reflect.get(options, name);
    if (one === undefined || one === null || name === "onWarning" || name === "onProgress")
      continue;
    all[name] = Object.is(one, -0) ? "-0" : value(name === "schema" ? filesOf(one) : one);
  }
  return all;
}

function prepare<T>(request: Request): Run<T> {
  const { action, sources, chosen, options, measure, format } = request;
  const inputs = sources.map((source) => source.input);
  const json = JSON.stringify({ action, inputs, chosen, options: plain(options), measure, format });
  // JSON has half of a surrogate pair as such an escape.
  if (json.includes("\\ud"))
    wellFormed(json.replace(/\\(u....|.)/g, (own) => JSON.parse(`"${own}"`)));
  return new Run<T>(request, json);
}

function warn({ request, warnings }: Run<unknown>): void {
  const take = request.options?.onWarning ?? ((message) => console.warn(`tensorwire: ${message}`));
  for (const message of warnings) take(message);
}

function attempt<T>(request: Request): Answer<T> | undefined {
  // A callback may call again, and then gets an instance of its own.
  const [run, instance] = [prepare<T>(request), idle ?? new Instance()];
  idle = undefined;
  // A measure may keep its tensors there, for the next one.
  const isNeeded = () => run.mustWait || "keeps" in (request.measure ?? {});
  if (instance.perform(run) && (isNeeded() || instance.isSmall)) idle = instance;
  if (run.failure) throw run.failure.cause;
  if (run.mustWait) return undefined;
  warn(run);
  return run.answer;
}

/** Runs a request in an instance that keeps a state. It gives what came before a failure too. */
export function runIn(
  instance: Instance,
  request: Request,
): Pick<Run<unknown>, "answer" | "failure"> {
  const run = prepare(request);
  instance.perform(run);
  warn(run);
  return run;
}

/** Answers a request whose bytes are all in memory. */
export function callNow<T>(request: Request): Answer<T> {
  const answer = attempt<T>(request);
  check(answer, "the bytes are not in memory");
  return answer;
}

/** Rust can't wait. So a run notes which bytes it lacks, and starts again once those have come. */
export async function call<T>(request: Request): Promise<Answer<T>> {
  for (const source of request.sources) source.begin();
  try {
    for (;;) {
      const start = performance.now();
      const answer = attempt<T>(request);
      if (answer) return answer;
      const wasted = performance.now() - start;
      await Promise.all(request.sources.map((source) => source.fetch(wasted)));
    }
  } finally {
    for (const source of request.sources) source.end();
  }
}
