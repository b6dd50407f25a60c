// The option `schema`, as the files that Rust parses.

import { bytesOf } from "./elements.js";
import { check, TensorwireError } from "./errors.js";
import type { Schema } from "./tables.js";

type Content = string | ArrayBufferView | ArrayBuffer;

export interface SchemaOptions extends Schema {
  /**
   * For flatbuffer-message: the text of a .fbs, the bytes of a .bfbs, or in Node a path. Or a .fbs
   * and then the files that it includes, by their paths.
   */
  schema?: Content | Readonly<Record<string, Content>>;
}

/** Pairs of a path and its bytes, with the schema's own file first. */
export function filesOf(schema: NonNullable<SchemaOptions["schema"]>): [string, Uint8Array][] {
  const bytes = (content: Content) =>
    typeof content === "string" ? new TextEncoder().encode(content) : bytesOf(content);
  // A schema's text ends in one of these marks or has several lines, and a path doesn't.
  if (typeof schema === "string" && !/\n|[;}]$/.test(schema.trim())) return fromDisk(schema);
  if (typeof schema === "string" || "byteLength" in schema)
    return [["schema", bytes(schema as Content)]];
  return Object.entries(schema).map(([path, content]) => [path, bytes(content)]);
}

/** Rust can't wait for a file, so this reads all that it may ask for. */
function fromDisk(path: string): [string, Uint8Array][] {
  const disk = globalThis.process?.getBuiltinModule("node:fs");
  check(disk, "only Node takes a path as the schema; pass its text or its bytes");
  const folderOf = (name: string) => name.replace(/[^/\\]*$/, "");
  const [files, seen] = [new Map<string, Uint8Array>(), new Set<string>()];
  const add = (name: string) => {
    const full = folderOf(path) + name;
    if (!disk.existsSync(full)) return;
    const bytes = disk.readFileSync(full);
    files.set(name, bytes);
    if (seen.has(disk.realpathSync(full))) return;
    seen.add(disk.realpathSync(full));
    for (const [, included] of bytes.toString().matchAll(/\binclude\s*["']([^"']+)/g)) {
      add(folderOf(name) + included);
      add(included);
    }
  };
  add(path.slice(folderOf(path).length));
  if (files.size > 0) return [...files];
  throw new TensorwireError("Io", `${path}: there is no such file`);
}
