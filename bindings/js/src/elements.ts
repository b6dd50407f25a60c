// A tensor's elements as JavaScript has them, and as bytes for Rust.

import { check, wellFormed } from "./errors.js";
import type { DType } from "./module.js";
import { DTYPES } from "./tables.js";

/** An element of an image, audio or video tensor. */
export interface Media {
  /** The payload's format, such as "png". */
  readonly tag: string;
  readonly payload: Uint8Array;
}

export type TypedArray = (typeof DTYPES)[DType]["array"]["prototype"];
export type Elements = TypedArray | readonly string[] | readonly Uint8Array[] | readonly Media[];
export type ElementsOf<D extends DType> = D extends "string"
  ? readonly string[]
  : D extends "binary"
    ? readonly Uint8Array[]
    : D extends "image" | "audio" | "video"
      ? readonly Media[]
      : (typeof DTYPES)[D]["array"]["prototype"];

type Nested<T> = readonly (T | Nested<T>)[];
export type GivenElements =
  Elements | ArrayBufferView | ArrayBuffer | Nested<number | bigint | boolean | string>;

/** The dtype that these elements have by themselves. */
export type DTypeOf<A> = A extends {
  [Symbol.toStringTag]: infer Kind extends keyof typeof OWN_DTYPES;
}
  ? (typeof OWN_DTYPES)[Kind]
  : A extends readonly number[]
    ? "f64"
    : A extends readonly string[]
      ? "string"
      : DType;

const OWN_DTYPES = {
  Float16Array: "f16",
  Float32Array: "f32",
  Float64Array: "f64",
  Int8Array: "i8",
  Int16Array: "i16",
  Int32Array: "i32",
  BigInt64Array: "i64",
  Uint8Array: "u8",
  Uint8ClampedArray: "u8",
  Uint16Array: "u16",
  Uint32Array: "u32",
  BigUint64Array: "u64",
  Number: "f64",
  BigInt: "i64",
  Boolean: "bool",
  String: "string",
  ArrayBuffer: "u8",
  DataView: "u8",
} as const;

/** Unlike `instanceof`, this works for an array from another frame. */
function kindOf(data: unknown): string {
  return Object.prototype.toString.call(data).slice(8, -1);
}

function ownDType(data: unknown): DType | undefined {
  return OWN_DTYPES[kindOf(data) as keyof typeof OWN_DTYPES];
}

export function bytesOf(given: ArrayBufferView | ArrayBuffer): Uint8Array {
  check(typeof given?.byteLength === "number", () => `it takes bytes, not a ${kindOf(given)}`);
  if (!ArrayBuffer.isView(given)) return new Uint8Array(given);
  return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
}

export function joined(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let end = 0;
  for (const part of parts) {
    bytes.set(part, end);
    end += part.length;
  }
  return bytes;
}

/** The elements of nested arrays in one, and the shape that those have. */
export function flattened(data: GivenElements): [GivenElements, number[] | undefined] {
  if (!Array.isArray(data) || !Array.isArray(data[0])) return [data, undefined];
  const shape = [data.length];
  let flat: unknown[] = [...data];
  while (Array.isArray(flat[0])) {
    const { length } = flat[0];
    const isEven = flat.every((row) => Array.isArray(row) && row.length === length);
    check(isEven, "the nested arrays have different lengths");
    shape.push(length);
    flat = flat.flat();
  }
  return [flat as GivenElements, shape];
}

export function dtypeOf(data: GivenElements): DType {
  const first = Array.isArray(data) ? (data[0] ?? "") : undefined;
  const dtype = ArrayBuffer.isView(first) ? "binary" : ownDType(first ?? data);
  check(
    dtype && typeof data === "object",
    "the elements must be an array or bytes; media needs a dtype",
  );
  return dtype;
}

/** A plain array in the dtype's own kind of array, if that holds each value exactly. */
function exactly(dtype: DType, values: unknown[]): Elements {
  const hasOwnArray = dtype === "bool" || ownDType(new DTYPES[dtype].array(0)) === dtype;
  check(hasOwnArray, `a plain array makes no ${dtype}; make a tensor of f64, and cast that`);
  const made = new DTYPES[dtype].array(values.length) as unknown as (number | bigint)[];
  for (const [at, value] of values.entries()) {
    const given = typeof value === "boolean" ? Number(value) : value;
    check(
      typeof given === "number" || typeof given === "bigint",
      "not all the elements are numbers",
    );
    const isWhole = typeof given === "bigint" || Number.isInteger(given);
    made[at] = typeof made[at] === "bigint" ? BigInt(isWhole ? given : 0) : Number(given);
    // Unlike ===, these compare a number and a bigint exactly, and they let a NaN pass.
    const isSame =
      !(made[at] < given || made[at] > given) && Number.isNaN(made[at]) === Number.isNaN(given);
    check(isSame && (dtype !== "bool" || made[at] <= 1), `${dtype} has no value ${value}`);
  }
  return made as unknown as Elements;
}

/** The elements in the dtype's own kind of array, which shares their memory if it can. */
export function checked(dtype: DType, data: GivenElements, hasShape: boolean): Elements {
  check(Object.hasOwn(DTYPES, dtype), () => `there is no dtype ${JSON.stringify(dtype)}`);
  const { width, array } = DTYPES[dtype];
  if (width === 0) {
    const isBytes = (one: unknown) => kindOf(one) === "Uint8Array";
    const isMedia = (one: Media) => typeof one?.tag === "string" && isBytes(one.payload);
    const fits =
      dtype === "string"
        ? (one: unknown) => typeof one === "string"
        : dtype === "binary"
          ? isBytes
          : isMedia;
    check(
      Array.isArray(data) && [...data].every(fits),
      `not all the elements fit the dtype ${dtype}`,
    );
    return data as Elements;
  }
  if (Array.isArray(data)) return exactly(dtype, data);
  if (kindOf(data) === array.name) return data as Elements;
  // A Uint8Array may hold values that were meant to be cast. Only a shape shows that it has bytes.
  const isBytes =
    ["ArrayBuffer", "DataView"].includes(kindOf(data)) ||
    (kindOf(data) === "Uint8Array" && hasShape && width > 1);
  check(
    isBytes || (ArrayBuffer.isView(data) && ownDType(data) === dtype),
    `${dtype} takes a ${array.name}, or bytes and a shape, not a ${kindOf(data)}; a cast changes a tensor's dtype`,
  );
  let bytes = bytesOf(data as ArrayBufferView);
  check(bytes.length % width === 0, `${bytes.length} bytes are no whole number of ${dtype}`);
  if (bytes.byteOffset % array.BYTES_PER_ELEMENT) bytes = new Uint8Array(bytes);
  return new array(
    bytes.buffer as ArrayBuffer,
    bytes.byteOffset,
    bytes.length / array.BYTES_PER_ELEMENT,
  );
}

export function countOf(dtype: DType, data: Elements): number {
  return ArrayBuffer.isView(data) ? data.byteLength / DTYPES[dtype].width : data.length;
}

export const encoder = new TextEncoder();
export const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Elements of varying length pass as a tag and their bytes, each after its length as a u32. */
export function toBytes(data: Elements): Uint8Array {
  if (ArrayBuffer.isView(data)) return bytesOf(data);
  const bytes = (part: string | Uint8Array) =>
    typeof part === "string" ? encoder.encode(wellFormed(part)) : part;
  const tagged = (one: string | Uint8Array | Media) =>
    typeof one === "string" || ArrayBuffer.isView(one)
      ? [new Uint8Array(), one]
      : [one.tag, one.payload];
  const parts = data.flatMap(tagged).map(bytes);
  const packed = new Uint8Array(parts.reduce((sum, part) => sum + 4 + part.length, 0));
  const lengths = new DataView(packed.buffer);
  let at = 0;
  for (const part of parts) {
    lengths.setUint32(at, part.length, true);
    packed.set(part, at + 4);
    at += 4 + part.length;
  }
  return packed;
}

export function fromBytes(dtype: DType, bytes: Uint8Array<ArrayBuffer>): Elements {
  if (DTYPES[dtype].width > 0) return new DTYPES[dtype].array(bytes.buffer);
  const [lengths, elements] = [new DataView(bytes.buffer), [] as unknown[]];
  let at = 0;
  const part = () => {
    const start = at + 4;
    at = start + lengths.getUint32(at, true);
    return bytes.subarray(start, at);
  };
  while (at < bytes.length) {
    const [tag, payload] = [part(), part()];
    if (dtype === "string") elements.push(decoder.decode(payload));
    else elements.push(dtype === "binary" ? payload : { tag: decoder.decode(tag), payload });
  }
  return elements as Elements;
}
