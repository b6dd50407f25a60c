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
export type GivenElements = Elements | ArrayBufferView;

const OWN_DTYPES: Record<string, DType> = {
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
};

/** Unlike `instanceof`, this works for an array from another frame. */
function kindOf(data: unknown): string {
  return Object.prototype.toString.call(data).slice(8, -1);
}

export function dtypeOf(data: GivenElements): DType {
  const isList =
    Array.isArray(data) &&
    (data.length === 0 || typeof data[0] === "string" || ArrayBuffer.isView(data[0]));
  const dtype = isList
    ? ArrayBuffer.isView(data[0])
      ? "binary"
      : "string"
    : OWN_DTYPES[kindOf(data)];
  check(dtype, "the elements must be a typed array, strings or Uint8Arrays; media needs a dtype");
  return dtype;
}

/** The elements in the dtype's own kind of array, which shares their memory. */
export function checked(dtype: DType, data: GivenElements): Elements {
  check(Object.hasOwn(DTYPES, dtype), `there is no dtype ${JSON.stringify(dtype)}`);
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
    return data;
  }
  if (kindOf(data) === array.name) return data as Elements;
  const fits = ArrayBuffer.isView(data) && OWN_DTYPES[kindOf(data)] === dtype;
  check(
    fits,
    `${dtype} takes a ${array.name}, not a ${kindOf(data)}; a cast changes a tensor's dtype`,
  );
  return new array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength / width);
}

export function countOf(dtype: DType, data: Elements): number {
  return ArrayBuffer.isView(data) ? data.byteLength / DTYPES[dtype].width : data.length;
}

const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];

/** Elements of varying length pass as a tag and their bytes, each after its length as a u32. */
export function toBytes(data: Elements): Uint8Array {
  if (ArrayBuffer.isView(data))
    return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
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
