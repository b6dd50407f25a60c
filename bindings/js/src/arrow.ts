// Tensors to and from Arrow JS. Only this module needs `apache-arrow`.

import { type RecordBatch, Table, tableFromIPC, tableToIPC, type Vector } from "apache-arrow";
import { decode, encode, type ReadOptions, Tensor, type WriteOptions } from "./index.js";

/** A table with a column for each tensor. */
export function toArrow(tensors: Tensor | Iterable<Tensor>, options?: WriteOptions): Table {
  return tableFromIPC(encode(tensors, "arrow-stream", options));
}

/** A tensor for each column of a table or a record batch, or the unnamed one of a vector. */
export function fromArrow(given: Table | RecordBatch | Vector, options?: ReadOptions): Tensor[] {
  if ("batches" in given) return decode(tableToIPC(given, "stream"), "arrow-stream", options);
  if ("schema" in given) return fromArrow(new Table([given]), options);
  // The fields of a struct keep their names.
  const unnamed = (one: Tensor) =>
    new Tensor(one.data, one.shape, { ...one, name: one.name?.replace(/^vector\.?/, "") });
  return fromArrow(new Table({ vector: given }), options).map(unnamed);
}
