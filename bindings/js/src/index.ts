// tensorwire moves tensors between formats: the exact tensor, or a clear refusal.

import { bytesOf, joined } from "./elements.js";
import { check } from "./errors.js";
import { type Format, type ReadOptions, TensorFile, type WriteOptions } from "./file.js";
import { callNow, plain } from "./module.js";
import { Source } from "./sources.js";
import { sourceOf, type Tensor, tensorsOf } from "./tensor.js";

export type { Elements, ElementsOf, Media, TypedArray } from "./elements.js";
export { type ErrorKind, type Remedy, TensorwireError } from "./errors.js";
export {
  type Difference,
  type Format,
  type OpenOptions,
  type ReadOptions,
  TensorFile,
  type WriteOptions,
} from "./file.js";
export type { DType, Entry } from "./module.js";
export type { SchemaOptions } from "./schema.js";
export { DecodeStream, type StreamOptions } from "./stream.js";
export { FORMATS } from "./tables.js";
export { type ChangeOptions, type Stats, Tensor } from "./tensor.js";

export const { open } = TensorFile;

/** The tensors of these bytes, each with elements of its own. Without a format, the bytes tell it. */
export function decode(
  bytes: ArrayBufferView | ArrayBuffer,
  format?: Format,
  options: ReadOptions = {},
): Tensor[] {
  check(typeof bytes?.byteLength === "number", "decode takes bytes; for a blob or a URL, use open");
  const source = Source.ofBytes({ options: plain({ ...options, from: format }) }, [bytesOf(bytes)]);
  const { onWarning, onProgress } = options;
  return tensorsOf(
    callNow({ action: "decode", sources: [source], options: { onWarning, onProgress } }),
  );
}

/** The bytes of a file that holds these tensors. */
export function encode(
  tensors: Tensor | Iterable<Tensor>,
  format: Format,
  options: WriteOptions = {},
): Uint8Array<ArrayBuffer> {
  const writing = { ...options, to: format };
  return joined(
    callNow({ action: "encode", sources: [sourceOf(tensors)], options: writing }).output,
  );
}
