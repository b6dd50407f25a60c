// Where the bytes of an input lie.

import { check } from "./errors.js";
import { BlobFile, type RangedFile, WebFile } from "./ranges.js";

export interface SourceFile {
  readonly size: number;
  /** Fills `into`; or notes that it has to be fetched, and gives false. */
  read(offset: number, into: Uint8Array): boolean;
  willRead?(start: number, end: number): void;
}

let lastId = 0;

/** The files of one input. This base has them in memory. */
export class Source {
  readonly id = ++lastId;

  /** `input` has the fields of `Input` in `wasm/inputs.rs`. */
  constructor(
    readonly input: object,
    readonly files: SourceFile[] = [],
  ) {}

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

/** One blob, or several files that are taken as a folder. */
export class BlobSource extends RangedSource {
  private readonly positions: Map<string, number>;

  constructor(blobs: readonly Blob[], options: object) {
    const names = blobs.map((blob) => (blob as File).name ?? "");
    const positions = new Map(names.map((name, position) => [name, position]));
    check(blobs.length > 0, "there is no file to open");
    check(
      blobs.length === 1 || (positions.size === blobs.length && !positions.has("")),
      "each of several files needs a name of its own",
    );
    const path = blobs.length > 1 ? "." : names[0] || undefined;
    const input = { path, names, options, isOpen: true, isRemote: !BlobFile.readsAtOnce };
    super(
      input,
      blobs.map((blob) => new BlobFile(blob)),
    );
    this.positions = positions;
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
    options: object,
    private readonly request?: typeof fetch,
  ) {
    const last = url.pathname.split("/").at(-1) ?? "";
    const path =
      new URLSearchParams(`n=${last.replace(/[+&]/g, encodeURIComponent)}`)
        .get("n")
        ?.replaceAll("/", "%2F") || "download";
    super({ path, options, isOpen: true, isRemote: true });
    this.path = path;
  }

  override locate(path: string): number | undefined {
    if (!this.positions.has(path)) this.wanted.add(path);
    return this.positions.get(path);
  }

  override async fetch(wasted: number): Promise<void> {
    const paths = [...this.wanted];
    this.wanted.clear();
    await Promise.all([super.fetch(wasted), ...paths.map((path) => this.find(path))]);
  }

  private async find(path: string): Promise<void> {
    const relative = `./${path.split("/").map(encodeURIComponent).join("/")}`;
    const url = path === this.path ? this.url : new URL(relative, this.url);
    const file = await WebFile.open(url, path, this.request);
    if (!this.positions.has(path)) this.positions.set(path, file ? this.files.push(file) - 1 : -1);
  }
}
