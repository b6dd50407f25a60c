// Where the bytes of an input lie.

import { check, TensorwireError } from "./errors.js";
import { BlobFile, IN_WORKER, type RangedFile, WebFile } from "./ranges.js";

export interface SourceFile {
  readonly size: number;
  /** Fills `into`; or notes that it has to be fetched, and gives false. */
  read(offset: number, into: Uint8Array): boolean;
  willRead?(start: number, end: number): void;
}

/** Each name in a folder, with its size if it is a file. */
type Entries = Map<string, number | null>;

/** For each file of a URL, its version; or all its bytes, if its server has no ranges. */
export type Pins = Map<string, string | Blob>;

let lastId = 0;

/** The files of one input. This base has them in memory. */
export class Source {
  readonly id = ++lastId;
  /** The fields of `Input` in `wasm/inputs.rs`. */
  readonly input: object;

  constructor(
    input: object,
    readonly files: SourceFile[] = [],
  ) {
    this.input = { source: this.id, ...input };
  }

  static ofBytes(input: object, files: readonly Uint8Array[]): Source {
    const file = (bytes: Uint8Array): SourceFile => ({
      size: bytes.length,
      read(offset, into) {
        into.set(bytes.subarray(offset, offset + into.length));
        return true;
      },
    });
    return new Source(input, files.map(file));
  }

  /** The position of a file; -1 if there is none, and undefined if that has to be fetched. */
  locate(_path: string): number | undefined {
    return -1;
  }

  /** A folder's entries; null if the path is no folder, and undefined if it can't be listed. */
  list(_path: string): Entries | null | undefined {
    return null;
  }

  begin(): void {}

  /** Fetches what the last run lacked. That run took `wasted` milliseconds. */
  async fetch(_wasted: number): Promise<void> {}

  end(): void {}
}

/** Files that are read in ranges. What a call has fetched stays until no call is under way. */
abstract class RangedSource extends Source {
  declare readonly files: RangedFile[];
  private calls = 0;

  override begin(): void {
    this.calls++;
  }

  override async fetch(wasted: number): Promise<void> {
    await Promise.all(this.files.map((file) => file.fetch(wasted)));
  }

  override end(): void {
    if (--this.calls === 0) for (const file of this.files) file.forget();
  }
}

/** A file's path within what the user has chosen. */
export function pathOf(blob: Blob): string {
  return (blob as File).webkitRelativePath || ((blob as File).name ?? "");
}

/** One blob, or several files that are taken as a folder. Their names may be paths. */
export class BlobSource extends RangedSource {
  private readonly positions: Map<string, number>;
  private readonly folders = new Map<string, Entries>();

  constructor(blobs: readonly Blob[], input: object) {
    const names = blobs.map(pathOf);
    const positions = new Map(names.map((name, position) => [name, position]));
    check(blobs.length > 0, "there is no file to open");
    check(
      blobs.length === 1 || (positions.size === blobs.length && !positions.has("")),
      "each of several files needs a name of its own",
    );
    const [top, ...others] = new Set(names.map((name) => name.split("/")[0]));
    const path = others.length > 0 ? "." : top || undefined;
    super(
      { ...input, path, isOpen: true, isRemote: !IN_WORKER },
      blobs.map((blob) => new BlobFile(blob)),
    );
    this.positions = positions;
    for (const [name, position] of positions) {
      for (const [depth, part] of name.split("/").entries()) {
        const folder = name.split("/", depth).join("/");
        const size = depth === name.split("/").length - 1 ? blobs[position].size : null;
        this.folders.set(folder, (this.folders.get(folder) ?? new Map()).set(part, size));
      }
    }
  }

  override list(path: string): Entries | null {
    return this.folders.get(path) ?? null;
  }

  override locate(path: string): number {
    return this.positions.get(path) ?? -1;
  }
}

/** A URL, and the files beside it that it names. Those get neither its query nor a way out of its folder. */
export class WebSource extends RangedSource {
  private readonly positions = new Map<string, number>();
  private readonly wanted = new Set<string>();
  private readonly path: string;

  constructor(
    private readonly url: URL,
    input: object,
    private readonly request?: typeof fetch,
    /** Another source of this URL may have filled these. This one then reads the same versions, or fails. */
    readonly pins: Pins = new Map(),
  ) {
    const last = url.pathname.split("/").findLast(Boolean) ?? "";
    const path =
      new URLSearchParams(`n=${last.replace(/[+&]/g, encodeURIComponent)}`)
        .get("n")
        ?.replaceAll("/", "%2F") || "download";
    super({ ...input, path, isOpen: true, isRemote: true });
    this.path = path;
  }

  override locate(path: string): number | undefined {
    if (!this.positions.has(path)) {
      const pin = this.pins.get(path);
      // A store has many files, and each that is fetched between runs costs a whole run.
      const mayWait = IN_WORKER && !this.request && path !== this.path;
      if (pin instanceof Blob) this.add(path, new BlobFile(pin));
      else this.add(path, mayWait ? WebFile.openNow(this.urlOf(path), path) : undefined);
    }
    return this.positions.get(path);
  }

  /** The input is a folder only if a file has been found in it. */
  override list(path: string): null | undefined {
    const isInside = (own: string) => own.startsWith(`${path}/`);
    return path === this.path && ![...this.pins.keys()].some(isInside) ? null : undefined;
  }

  override async fetch(wasted: number): Promise<void> {
    const paths = [...this.wanted];
    this.wanted.clear();
    await Promise.all([super.fetch(wasted), ...paths.map((path) => this.find(path))]);
  }

  private async find(path: string): Promise<void> {
    const file = await WebFile.open(this.urlOf(path), path, this.request);
    if (!this.positions.has(path)) this.add(path, file);
  }

  private urlOf(path: string): URL {
    if (path === this.path) return this.url;
    const beside = this.url.pathname.endsWith("/") ? ".." : ".";
    return new URL(`${beside}/${path.split("/").map(encodeURIComponent).join("/")}`, this.url);
  }

  /** Takes null for a file that is absent, and undefined for one that has to be fetched. */
  private add(path: string, file: RangedFile | null | undefined): void {
    if (file === undefined) return void this.wanted.add(path);
    if (this.pins.has(path) && this.pins.get(path) !== file?.pin)
      throw new TensorwireError("Io", `${path}: the file has changed since it was opened`);
    if (file) this.pins.set(path, file.pin);
    this.positions.set(path, file ? this.files.push(file) - 1 : -1);
  }
}
