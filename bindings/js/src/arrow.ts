// Tensors to and from Arrow JS. Only this module needs `apache-arrow`.

import { type Table, tableFromIPC, tableToIPC } from "apache-arrow";
import { decode, encode, type ReadOptions, type Tensor, type WriteOptions } from "./index.js";

/** A table with a column for each tensor. */
export function toArrow(tensors: Tensor | Iterable<Tensor>, options?: WriteOptions): Table {
  return tableFromIPC(encode(tensors, "arrow-stream", options));
}

/** A tensor for each column of a table. */
export function fromArrow(table: Table, options?: ReadOptions): Tensor[] {
  return decode(tableToIPC(table, "stream"), "arrow-stream", options);
}
