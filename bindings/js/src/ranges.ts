// Files of which only some ranges are read: blobs, and those behind URLs.

import { TensorwireError } from "./errors.js";
import type { SourceFile } from "./sources.js";

type Range = [start: number, end: number];

/** The least to ask for; and a gap of this size is cheaper than another request. */
const NEAR_BYTES = 64 << 10;
const MAX_REQUEST_BYTES = 16 << 20;
const MAX_REQUESTS = 8;
const MAX_HELD_BYTES = 48 << 20;

declare const FileReaderSync:
  | undefined
  | (new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer });

/** A browser's worker may wait for bytes, so it reads as it goes and keeps almost nothing. */
export const IN_WORKER = typeof FileReaderSync !== "undefined";

/** What a worker has read lately, of all its files. */
const held = { files: new Set<RangedFile>(), bytes: 0 };

export abstract class RangedFile implements SourceFile {
  /** In the order of their starts. They don't overlap. */
  private chunks: { start: number; bytes: Uint8Array }[] = [];
  private lacking: Range[] = [];
  private announced: Range[] = [];
  private readAhead = NEAR_BYTES;
  private lastFetch = { end: -1, milliseconds: Number.POSITIVE_INFINITY };
  private fetching = Promise.resolve();

  constructor(
    readonly size: number,
    /** What tells this version of the file from another. */
    readonly pin: string | Blob,
  ) {}

  protected abstract get(start: number, end: number): Promise<ArrayBuffer>;

  /** As `get`, if this thread can wait for it. */
  protected abstract getNow(start: number, end: number): ArrayBuffer | undefined;

  read(offset: number, into: Uint8Array): boolean {
    const end = offset + into.length;
    for (let at = offset; at < end; ) {
      const chunk = this.chunks[this.firstEndingAfter(at)];
      if (chunk && chunk.start <= at) {
        const part = chunk.bytes.subarray(at - chunk.start, end - chunk.start);
        into.set(part, at - offset);
        at += part.length;
      } else if (!this.fillNow(at, end)) {
        this.lacking.push([at, end]);
        return false;
      }
    }
    return true;
  }

  willRead(start: number, end: number): void {
    this.announced.push([start, Math.min(end, this.size)]);
  }

  fetch(wasted: number): Promise<void> {
    const [lacking, announced] = [this.lacking.splice(0), this.announced.splice(0)];
    const turn = this.fetching.catch(() => {});
    this.fetching = turn.then(() => this.fill(lacking, announced, wasted));
    return this.fetching;
  }

  forget(): void {
    [this.chunks, this.lacking, this.announced, this.readAhead] = [[], [], [], NEAR_BYTES];
  }

  protected keep(start: number, bytes: ArrayBuffer, end: number): void {
    if (bytes.byteLength !== end - start)
      throw new TensorwireError("Io", "the file has changed since it was opened");
    this.chunks.splice(this.firstEndingAfter(start), 0, { start, bytes: new Uint8Array(bytes) });
  }

  /** As `keep`, for bytes that can be read again at once. */
  protected hold(start: number, bytes: ArrayBuffer, end: number): void {
    held.bytes += end - start;
    if (held.bytes > MAX_HELD_BYTES) {
      for (const file of held.files) file.chunks = [];
      [held.files, held.bytes] = [new Set(), end - start];
    }
    held.files.add(this);
    this.keep(start, bytes, end);
  }

  private fillNow(start: number, needed: number): boolean {
    const wanted = this.announced.findLast(([from, to]) => from <= start && start < to)?.[1] ?? 0;
    const readAhead =
      start === this.lastFetch.end
        ? Math.min(2 * this.readAhead, MAX_REQUEST_BYTES / 8)
        : NEAR_BYTES;
    const end = Math.min(
      Math.max(needed, wanted, start + readAhead),
      start + MAX_REQUEST_BYTES,
      this.chunks[this.firstEndingAfter(start)]?.start ?? this.size,
    );
    const bytes = this.getNow(start, end);
    if (!bytes) return false;
    [this.readAhead, this.lastFetch.end] = [readAhead, end];
    this.hold(start, bytes, end);
    return true;
  }

  private async fill(lacking: Range[], announced: Range[], wasted: number): Promise<void> {
    const [first, last] = [lacking[0], lacking.at(-1)];
    if (!first || !last) return;
    // Each run starts from the beginning. Reading further ahead keeps the runs few where the file
    // is read in order, or where they have come to take longer than the fetching.
    const isInOrder = first[0] === this.lastFetch.end;
    if (isInOrder || wasted > 20 + this.lastFetch.milliseconds) this.readAhead *= 2;
    const ahead: Range = [last[0], Math.min(last[0] + this.readAhead, this.size)];
    const [requests, started] = [this.absent([...lacking, ...announced, ahead]), performance.now()];
    const end = requests.at(-1)?.[1] ?? -1;
    const work = async () => {
      for (let next = requests.shift(); next; next = requests.shift()) {
        this.keep(next[0], await this.get(...next), next[1]);
      }
    };
    const outcomes = await Promise.allSettled(Array.from({ length: MAX_REQUESTS }, work));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
    this.lastFetch = { end, milliseconds: performance.now() - started };
  }

  /** The requests for those parts of the ranges that no chunk has. */
  private absent(ranges: Range[]): Range[] {
    const merged: Range[] = [];
    for (const [start, end] of ranges.sort((a, b) => a[0] - b[0])) {
      const last = merged.at(-1);
      if (last && start <= last[1] + NEAR_BYTES) last[1] = Math.max(last[1], end);
      else merged.push([start, end]);
    }
    const requests: Range[] = [];
    for (let [at, end] of merged) {
      while (at < end) {
        const chunk = this.chunks[this.firstEndingAfter(at)];
        const stop = Math.min(end, at + MAX_REQUEST_BYTES, chunk?.start ?? end);
        if (stop > at) requests.push([at, stop]);
        at = stop > at ? stop : chunk.start + chunk.bytes.length;
      }
    }
    return requests;
  }

  private firstEndingAfter(offset: number): number {
    let [low, high] = [0, this.chunks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      const { start, bytes } = this.chunks[middle];
      if (start + bytes.length > offset) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

export class BlobFile extends RangedFile {
  constructor(private readonly blob: Blob) {
    super(blob.size, blob);
  }

  protected get(start: number, end: number): Promise<ArrayBuffer> {
    return this.blob
      .slice(start, end)
      .arrayBuffer()
      .catch((cause) => Promise.reject(this.unreadable(cause)));
  }

  protected getNow(start: number, end: number): ArrayBuffer | undefined {
    if (typeof FileReaderSync === "undefined") return undefined;
    try {
      return new FileReaderSync().readAsArrayBuffer(this.blob.slice(start, end));
    } catch (cause) {
      throw this.unreadable(cause);
    }
  }

  private unreadable(cause: unknown): TensorwireError {
    const name = (this.blob as File).name ?? "the blob";
    return new TensorwireError("Io", `${name} has changed or is gone; open it again`, { cause });
  }
}

export class WebFile extends RangedFile {
  private constructor(
    size: number,
    private readonly url: URL,
    private readonly name: string,
    version: string,
    private readonly request?: typeof fetch,
  ) {
    super(size, version);
  }

  /** Gives null if there is no such file. One whose server has no ranges is downloaded whole. */
  static async open(url: URL, name: string, request?: typeof fetch): Promise<RangedFile | null> {
    const first = await send(url, name, request, { headers: rangeOf(0, NEAR_BYTES) });
    if (first.status === 404) return null;
    if (first.status === 416) return new BlobFile(new Blob([]));
    if (first.status === 200) return new BlobFile(await first.blob());
    const version = versionOf(name, first.status, (header) => first.headers.get(header));
    // Another origin's server may hide Content-Range from us.
    const stated =
      first.headers.get("Content-Range")?.split("/")[1] ??
      (await send(url, name, request, { method: "HEAD" })).headers.get("Content-Length");
    const size = Number(stated ?? Number.NaN);
    if (!Number.isSafeInteger(size))
      throw new TensorwireError("Io", `${name}: the server doesn't tell its size`);
    const file = new WebFile(size, url, name, version, request);
    file.keep(0, await first.arrayBuffer(), Math.min(size, NEAR_BYTES));
    return file;
  }

  /** As `open`, in a worker. It leaves any unusual answer to that, and then gives undefined. */
  static openNow(url: URL, name: string): RangedFile | null | undefined {
    const first = sendNow(url, name, [0, NEAR_BYTES]);
    const header = (name: string) => first.getResponseHeader(name);
    if (first.status === 404) return null;
    if (first.status === 200) return new BlobFile(new Blob([first.response]));
    const short = first.response?.byteLength < NEAR_BYTES ? first.response.byteLength : undefined;
    if (first.status !== 206) return undefined;
    const stated = header("Content-Range")?.split("/")[1] ?? short;
    const size = Number(
      stated ?? sendNow(url, name).getResponseHeader("Content-Length") ?? Number.NaN,
    );
    if (!Number.isSafeInteger(size)) return undefined;
    const file = new WebFile(size, url, name, versionOf(name, first.status, header));
    file.hold(0, first.response, Math.min(size, NEAR_BYTES));
    return file;
  }

  protected async get(start: number, end: number): Promise<ArrayBuffer> {
    const response = await send(this.url, this.name, this.request, {
      headers: rangeOf(start, end),
    });
    this.check(start, response.status, (header) => response.headers.get(header));
    return response.arrayBuffer();
  }

  protected getNow(start: number, end: number): ArrayBuffer | undefined {
    if (!IN_WORKER || this.request) return undefined;
    const request = sendNow(this.url, this.name, [start, end]);
    this.check(start, request.status, (header) => request.getResponseHeader(header));
    return request.response;
  }

  private check(start: number, status: number, header: (name: string) => string | null): void {
    if (versionOf(this.name, status, header) !== this.pin) {
      throw new TensorwireError("Io", `${this.name}: the file has changed since it was opened`);
    }
    if (header("Content-Range")?.startsWith(`bytes ${start}-`) === false) {
      throw new TensorwireError(
        "Io",
        `${this.name}: the server gives another range than was asked for`,
      );
    }
  }
}

function rangeOf(start: number, end: number): { Range: string } {
  return { Range: `bytes=${start}-${end - 1}` };
}

/** The cause is left out, since it may quote the URL with its secrets. */
function unreachable(name: string): TensorwireError {
  return new TensorwireError(
    "Io",
    `${name}: the server can't be reached, or doesn't let this page read it`,
  );
}

/** Without a range, it asks only for the headers. */
function sendNow(url: URL, name: string, range?: Range): XMLHttpRequest {
  const request = new XMLHttpRequest();
  request.open(range ? "GET" : "HEAD", url, false);
  request.responseType = "arraybuffer";
  if (range) request.setRequestHeader("Range", rangeOf(...range).Range);
  try {
    request.send();
  } catch {
    throw unreachable(name);
  }
  return request;
}

async function send(
  url: URL,
  name: string,
  request: typeof fetch = fetch,
  init: RequestInit = {},
): Promise<Response> {
  const isAborted = (cause: unknown) => (cause as Error)?.name === "AbortError";
  try {
    // A server may close an idle connection just as it is used again.
    return await request(url, init).catch((cause) =>
      isAborted(cause) ? Promise.reject(cause) : request(url, init),
    );
  } catch (cause) {
    throw isAborted(cause) ? cause : unreachable(name);
  }
}

/** What tells one version of a file from another, in the answer to a request for a range. */
function versionOf(name: string, status: number, header: (name: string) => string | null): string {
  if (status !== 206) throw new TensorwireError("Io", `${name}: the server answers with ${status}`);
  return [header("ETag"), header("Last-Modified"), header("Content-Range")?.split("/")[1]].join();
}
