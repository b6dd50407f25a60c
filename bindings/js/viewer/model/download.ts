// Converting some tensors of an input, and saving them.

import { signal } from "@preact/signals";
import { FORMATS } from "../../src/tables.js";
import type { Item, Opened, Options } from "../types.js";
import { haveOwnNames } from "./files.js";
import { describe } from "./inputs.js";
import { Lane, Task } from "./lane.js";

export const WRITABLE = FORMATS.filter(
  ({ name, isWritable }) => isWritable && name !== "flatbuffer-message",
);

export const saving = new Task();
/** The last download. It lives until the next, since the browser may still be copying it. */
export const saved = signal<
  { url: string; name: string; bytes: number; notes: string[] } | undefined
>(undefined);
const lane = new Lane();

/** The input's name, and that of the tensor if it is one of several. */
function nameFor({ origin, items }: Opened, some: Item[] | undefined, format: string): string {
  const stem =
    describe(origin).name.replace(/(-\d+-of-\d+)?\.\w+(\.index\.json)?$/, "") || "download";
  const part =
    !some || items.length === 1
      ? ""
      : some.length === 1
        ? `-${some[0].name ?? some[0].position}`
        : `-${some.length}-tensors`;
  const extension = WRITABLE.find(({ name }) => name === format)?.extensions[0] ?? format;
  return `${(stem + part).replace(/[^\p{L}\p{N}.+_ -]+/gu, "_").slice(0, 200)}.${extension}`;
}

export function download(
  file: Opened,
  some: Item[] | undefined,
  format: string,
  options: Options,
): void {
  const names = some?.map(({ name }) => name);
  const isNamed = haveOwnNames(file.items) && !file.isLoose;
  // A selection by name spares the others, which may be unreadable.
  const [select, chosen] = isNamed ? [names] : [undefined, some?.map(({ position }) => position)];
  const count = file.items.filter(({ refusal }) => !refusal).length;
  const all = {
    ...options,
    select,
    ...(chosen && count < file.items.length && { skipUnsupported: true }),
  };
  saving.run(
    (watch) => lane.ask(watch, [file.origin], "convert", format, all, chosen, count),
    ({ blob, notes }) => {
      if (saved.value) URL.revokeObjectURL(saved.value.url);
      const [url, name] = [URL.createObjectURL(blob), nameFor(file, some, format)];
      saved.value = { url, name, bytes: blob.size, notes };
      Object.assign(document.createElement("a"), { href: url, download: name }).click();
    },
  );
}
