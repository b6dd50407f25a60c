// Adds tensors to a FlatBuffer, and reads them back, checked. It needs only `flatbuffers`.
//
//   const image = add(builder, new View("u8", [2, 3], pixels)); // for a tensorwire.Tensor field
//   const pixels = read(request.image()).values("u8");
//
// `tensorwire schema --lang ts` wrote this file.

import { Builder, type ByteBuffer } from "flatbuffers";

// The members of the union `Type`.
const [INT, FLOAT, BOOL, FIXED, BINARY, UTF8] = [2, 3, 6, 15, 19, 20];

// Each dtype's bits (0 if elements vary in length), its array, and its `Type` with that table's two
// fields. The first dtype with a `Type` is the one that it means by itself. A float that JavaScript
// lacks is given as its bits, and a complex number as two floats.
const DTYPES = {
  i8: [8, Int8Array, INT, 8, 1],
  i16: [16, Int16Array, INT, 16, 1],
  i32: [32, Int32Array, INT, 32, 1],
  i64: [64, BigInt64Array, INT, 64, 1],
  u8: [8, Uint8Array, INT, 8, 0],
  u16: [16, Uint16Array, INT, 16, 0],
  u32: [32, Uint32Array, INT, 32, 0],
  u64: [64, BigUint64Array, INT, 64, 0],
  f16: [16, Uint16Array, FLOAT, 0, 0],
  f32: [32, Float32Array, FLOAT, 1, 0],
  f64: [64, Float64Array, FLOAT, 2, 0],
  bool: [8, Uint8Array, INT, 8, 0],
  bf16: [16, Uint16Array, FIXED, 2, 0],
  complex64: [64, Float32Array, FIXED, 8, 0],
  complex128: [128, Float64Array, FIXED, 16, 0],
  f8e4m3fn: [8, Uint8Array, FIXED, 1, 0],
  f8e4m3fnuz: [8, Uint8Array, FIXED, 1, 0],
  f8e5m2: [8, Uint8Array, FIXED, 1, 0],
  f8e5m2fnuz: [8, Uint8Array, FIXED, 1, 0],
  f8e8m0: [8, Uint8Array, FIXED, 1, 0],
  f4e2m1: [4, Uint8Array, FIXED, 1, 0],
  int4: [4, Uint8Array, FIXED, 1, 0],
  uint4: [4, Uint8Array, FIXED, 1, 0],
  int2: [2, Uint8Array, FIXED, 1, 0],
  uint2: [2, Uint8Array, FIXED, 1, 0],
  string: [0, Uint8Array, UTF8, 0, 0],
  binary: [0, Uint8Array, BINARY, 0, 0],
  image: [0, Uint8Array, BINARY, 0, 0],
  audio: [0, Uint8Array, BINARY, 0, 0],
  video: [0, Uint8Array, BINARY, 0, 0],
} as const;

export type DType = keyof typeof DTYPES;
export type Values<D extends DType> = (typeof DTYPES)[D][1]["prototype"];

export interface Labels {
  dimNames?: readonly (string | null)[];
  name?: string | null;
  metadata?: ReadonlyMap<string, string>;
}

// Two versions of an Arrow message, and the member of its header that is a tensor.
const [V4, V5, TENSOR] = [3, 4, 4];

const MAX_RANK = 255;
const MAX_BYTES = 2 ** 31 - 1;
// Any number of fields may point at one string or shape, so their sum has a limit.
const MAX_HEADER_BYTES = 128 << 20;

/** The table, or the view, is no valid tensor. */
export class TableError extends Error {}

/**
 * A valid tensor in little-endian bytes that it doesn't own.
 *
 * Strides are in bytes, and none mean row-major. Elements narrower than a byte take one each.
 * n elements of varying length are n + 1 offsets of 64 bits, and then their bytes.
 */
export class View {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly bytes: Uint8Array;
  readonly strides: readonly number[];
  readonly dimNames: readonly (string | null)[];
  readonly name: string | null;
  readonly metadata: ReadonlyMap<string, string>;
  private readonly width: number;

  constructor(
    dtype: DType,
    shape: readonly number[],
    data: ArrayBufferView,
    options: Labels & { strides?: readonly number[] } = {},
  ) {
    need(Object.hasOwn(DTYPES, dtype), `the dtype ${JSON.stringify(dtype)} is unknown`);
    const isOwnArray = data instanceof Uint8Array || data instanceof DTYPES[dtype][1];
    need(isOwnArray, `${dtype} needs its bytes, or a ${DTYPES[dtype][1].name}`);
    this.dtype = dtype;
    this.shape = shape;
    this.bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    this.strides = options.strides ?? [];
    this.dimNames = options.dimNames ?? shape.map(() => null);
    this.name = options.name || null;
    this.metadata = options.metadata ?? new Map();
    this.width = Math.ceil(DTYPES[dtype][0] / 8);

    need(shape.length <= MAX_RANK, `a tensor has at most ${MAX_RANK} axes`);
    need([0, shape.length].includes(this.strides.length), "each axis needs one stride");
    need(this.dimNames.length === shape.length, "each axis needs one name");
    const isCount = (size: number) => Number.isInteger(size) && size >= 0;
    need([...shape, ...this.strides].every(isCount), "a size or a stride is negative or not whole");
    need(Number.isSafeInteger(product(shape.filter(Boolean))), "the shape passes 2^53");
    if (this.width) this.checkSpan();
    else this.checkElements();
  }

  /** A tensor of strings, or of bytes, from its elements in row-major order. */
  static ofElements(
    dtype: "string" | "binary" | "image" | "audio" | "video",
    shape: readonly number[],
    elements: readonly (string | Uint8Array)[],
    labels: Labels = {},
  ): View {
    need(DTYPES[dtype]?.[0] === 0, `${dtype} is no dtype of varying length`);
    need(elements.length === product(shape), "the elements don't fill the shape");
    // Any other array would be cut to a byte for each of its numbers.
    const fits = (one: unknown) => typeof one === "string" || one instanceof Uint8Array;
    need([...elements].every(fits), "each element must be a string or a Uint8Array");
    const parts = elements.map((one) => (typeof one === "string" ? utf8(one) : one));
    const start = 8 * (parts.length + 1);
    const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.length, start));
    const offsets = new DataView(bytes.buffer);
    let end = 0;
    for (const [index, part] of parts.entries()) {
      bytes.set(part, start + end);
      end += part.length;
      offsets.setBigInt64(8 * (index + 1), BigInt(end), true);
    }
    return new View(dtype, shape, bytes, labels);
  }

  /** The elements in row-major order, if they have this dtype. They are copied only if need be. */
  values<D extends DType>(dtype: D): Values<D> {
    need(dtype === this.dtype, `the tensor has the dtype ${this.dtype}, not ${dtype}`);
    need(this.width > 0, `${dtype} elements vary in length; use elements or strings`);
    const array = DTYPES[dtype][1];
    let bytes = this.rowMajor();
    if (bytes.byteOffset % array.BYTES_PER_ELEMENT) bytes = new Uint8Array(bytes);
    const length = bytes.length / array.BYTES_PER_ELEMENT;
    return new array(bytes.buffer as ArrayBuffer, bytes.byteOffset, length);
  }

  /** The bytes of each element of varying length. Media is a tag's length, the tag, a payload. */
  elements(): Uint8Array[] {
    need(this.width === 0, `${this.dtype} elements have a fixed width; use values`);
    const start = 8 * (product(this.shape) + 1);
    need(start <= this.bytes.length, "the data is too short for its offsets");
    const offsets = new DataView(this.bytes.buffer, this.bytes.byteOffset, start);
    const at = (index: number) => start + Number(offsets.getBigInt64(8 * index, true));
    need(at(0) === start, "the first offset is not 0");
    return Array.from({ length: product(this.shape) }, (_, index) => {
      const [low, high] = [at(index), at(index + 1)];
      need(low <= high && high <= this.bytes.length, "the offsets decrease or pass the values");
      return this.bytes.subarray(low, high);
    });
  }

  /** The elements of a tensor of strings. */
  strings(): string[] {
    need(this.dtype === "string", `the tensor has the dtype ${this.dtype}, not string`);
    return this.elements().map(text);
  }

  /** The bytes of the elements in row-major order, copied only if they lie otherwise. */
  rowMajor(): Uint8Array {
    const [bytes, axes] = [this.normalised(), this.axes()];
    let run = this.width;
    while (axes.at(-1)?.stride === run) run *= axes.pop()?.size ?? 1;
    if (axes.length === 0) return bytes;
    need(product(this.shape) * this.width <= MAX_BYTES, "the elements pass 2 GiB");
    const gathered = new Uint8Array(product(this.shape) * this.width);
    let end = 0;
    const gather = (depth: number, start: number): void => {
      const axis = axes[depth];
      if (axis) {
        for (let at = 0; at < axis.size; at++) gather(depth + 1, start + at * axis.stride);
      } else {
        gathered.set(bytes.subarray(start, start + run), end);
        end += run;
      }
    };
    gather(0, 0);
    return gathered;
  }

  /** The axes whose strides matter. */
  private axes(): { size: number; stride: number }[] {
    if (this.width === 0 || this.shape.includes(0)) return [];
    const stride = (axis: number) =>
      this.strides[axis] ?? this.width * product(this.shape.slice(axis + 1));
    const axes = this.shape.map((size, axis) => ({ size, stride: stride(axis) }));
    return axes.filter(({ size }) => size > 1);
  }

  private checkSpan(): void {
    let [span, hasGaps] = [this.shape.includes(0) ? 0 : this.width, false];
    for (const { size, stride } of this.axes().sort((a, b) => a.stride - b.stride)) {
      hasGaps ||= stride !== span;
      span += stride * (size - 1);
    }
    const { length } = this.bytes;
    const fits = span === length || (hasGaps && span < length);
    need(fits, `the elements need ${span} bytes, but the data has ${length}`);
  }

  private checkElements(): void {
    need(this.strides.length === 0, `${this.dtype} elements can't have strides`);
    for (const one of this.elements()) {
      if (this.dtype === "string") text(one);
      else if (this.dtype !== "binary") {
        const tagEnd = 1 + (one[0] ?? 0);
        need(tagEnd <= one.length, "an element is too short for its tag");
        text(one.subarray(1, tagEnd));
      }
    }
  }

  /** Any byte but 0 is true, and a narrow element is the low bits of its byte. */
  private normalised(): Uint8Array {
    const bits = this.dtype === "bool" ? 1 : DTYPES[this.dtype][0];
    if (bits % 8 === 0 || this.bytes.every((byte) => byte >> bits === 0)) return this.bytes;
    return this.bytes.map((byte) => (bits === 1 ? Math.min(byte, 1) : byte % 2 ** bits));
  }
}

/** The tensor of a table that your generated code gave you. It shares that table's bytes. */
export function read(table: { bb: ByteBuffer | null; bb_pos: number } | null): View {
  need(table?.bb != null, "the field has no tensor");
  return new Reader(table.bb.bytes()).tensor(table.bb_pos);
}

/** The tensor of the `flatbuffer` or `arrow-tensor` frame at the start, and its length. */
export function readFrame(bytes: Uint8Array): { view: View; length: number } {
  const reader = new Reader(bytes);
  const isArrow = reader.number(0, 4) === 0xffffffff;
  const root = reader.follow(isArrow ? 8 : 4);
  const holdsTensor = () =>
    [V4, V5].includes(reader.scalar(root, 0, 2)) && reader.scalar(root, 1, 1) === TENSOR;
  need(!isArrow || holdsTensor(), "the message holds no tensor");
  const table = isArrow ? reader.child(root, 2) : root;
  const start = isArrow ? 8 + reader.number(4, 4) : padded(4 + reader.number(0, 4), 64);
  const [offset, length] = reader.dataRange(table);
  const size = isArrow ? reader.scalar(root, 3, 8) : offset + length;
  need(size >= 0 && start + size <= bytes.length, "the frame is cut short");
  const outer = isArrow ? reader.metadata(root, 4) : undefined;
  return {
    view: reader.tensor(table, bytes.subarray(start, start + size), outer),
    length: Math.min(start + (isArrow ? size : padded(size, 8)), bytes.length),
  };
}

/** The bytes of a frame. */
export function writeFrame(
  view: View,
  format: "flatbuffer" | "arrow-tensor" = "flatbuffer",
): Uint8Array {
  const isArrow = format === "arrow-tensor";
  need(isArrow || format === "flatbuffer", "a frame is flatbuffer or arrow-tensor");
  const [builder, body] = [new Builder(), view.rowMajor()];
  const [table, size] = [addTensor(builder, view, body.length, 0), padded(body.length, 8)];
  if (isArrow) {
    builder.startObject(4);
    builder.addFieldInt64(3, BigInt(size), 0n);
    builder.addFieldOffset(2, table, 0);
    builder.addFieldInt16(0, V5, 0);
    builder.addFieldInt8(1, TENSOR, 0);
    builder.finish(builder.endObject());
  } else builder.finishSizePrefixed(table);
  const prefix = isArrow ? 8 : 0;
  const start = padded(prefix + builder.offset(), 64);
  const frame = new Uint8Array(start + size);
  if (isArrow) new DataView(frame.fill(0xff, 0, 4).buffer).setInt32(4, start - 8, true);
  frame.set(builder.asUint8Array(), prefix);
  frame.set(body, start);
  return frame;
}

/** The tensors and the metadata of a bundle. */
export function readBundle(bytes: Uint8Array): { tensors: View[]; metadata: Map<string, string> } {
  const reader = new Reader(bytes);
  const isNamed = (at: number) => String.fromCharCode(...bytes.subarray(at, at + 4)) === "TWBN";
  const prefix = isNamed(4) ? 0 : 4;
  need(isNamed(prefix + 4), "the identifier TWBN is missing");
  need(!prefix || reader.number(0, 4) + 4 === bytes.length, "the size prefix is wrong");
  const root = reader.follow(prefix);
  need(reader.field(root, 0) > 0, "the bundle lacks its tensors");
  const tensors = reader.tables(root, 0, 12).map((table) => reader.tensor(table));
  return { tensors, metadata: reader.metadata(root, 1) };
}

/** Adds a tensor, and gives the offset for your field. Call it before you start your table. */
export function add(builder: Builder, view: View): number {
  const cells = view.rowMajor();
  need(builder.offset() + cells.length + 128 <= 2 ** 30, "this runtime's builder stops at 1 GiB");
  builder.prep(64, cells.length);
  return addTensor(builder, view, cells.length, builder.createByteVector(cells));
}

function addTensor(builder: Builder, view: View, dataSize: number, cellsAt: number): number {
  const [, , code, first, second] = DTYPES[view.dtype];
  const axes = view.shape.map((size, axis) => {
    const name = addText(builder, view.dimNames[axis]);
    builder.startObject(2);
    builder.addFieldInt64(0, BigInt(size), 0n);
    builder.addFieldOffset(1, name, 0);
    return builder.endObject();
  });
  const shapeAt = addVector(builder, axes);

  builder.startObject(2);
  if (code === FLOAT) builder.addFieldInt16(0, first, 0);
  else builder.addFieldInt32(0, first, 0);
  builder.addFieldInt8(1, second, 0);
  const typeAt = builder.endObject();

  const stated = plainDType([code, first, second]) === view.dtype ? null : view.dtype;
  const labels = [addText(builder, stated), addText(builder, view.name)];
  labels.push(addMetadata(builder, view.metadata));
  const extensionAt = labels.some(Boolean) ? addTable(builder, labels) : 0;

  builder.startObject(7);
  builder.addInt64(BigInt(dataSize));
  builder.addInt64(0n);
  builder.addFieldStruct(4, builder.offset(), 0);
  builder.addFieldOffset(1, typeAt, 0);
  builder.addFieldOffset(2, shapeAt, 0);
  builder.addFieldOffset(5, extensionAt, 0);
  builder.addFieldOffset(6, cellsAt, 0);
  builder.addFieldInt8(0, code, 0);
  return builder.endObject();
}

/** The bytes of a bundle. */
export function writeBundle(
  views: readonly View[],
  metadata: ReadonlyMap<string, string> = new Map(),
): Uint8Array {
  const builder = new Builder();
  const tables = views.map((view) => add(builder, view));
  const fields = [addVector(builder, tables), addMetadata(builder, metadata)];
  builder.finish(addTable(builder, fields), "TWBN");
  return builder.asUint8Array();
}

/** The runtime has no verifier, so this checks each position before it reads there. */
class Reader {
  private readonly bytes: Uint8Array;
  private readonly numbers: DataView;
  private readonly knownMetadata = new Map<number, Map<string, string>>();
  private headerBytes = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
    this.numbers = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** A frame has a `body` in the place of `cells`, and may have `outer` metadata. */
  tensor(table: number, body?: Uint8Array, outer?: Map<string, string>): View {
    need(this.field(table, 1) > 0 && this.field(table, 2) > 0, "the table lacks its type or shape");
    need(!body || !this.field(table, 6), "a frame's table can't have `cells`");
    const slots = (this.number(table - (this.number(table, 4) | 0), 2) >> 1) - 2;
    for (let slot = 7; slot < slots; slot++) {
      this.count(12);
      need(!this.field(table, slot), "the table has an unknown field, which may change its values");
    }
    const [axes, extension] = [this.tables(table, 2, 12), this.child(table, 5)];
    const shape = axes.map((axis) => this.scalar(axis, 0, 8));
    const strides = this.positions(table, 3, 8, 12).map((at) => this.number(at, 8));
    const dtype = this.dtype(table, this.text(extension, 0));
    const [cells, [offset, length]] = [body ?? this.vector(table, 6, 1), this.dataRange(table)];
    const isInside = offset >= 0 && length >= 0 && offset + length <= cells.length;
    need(isInside, "the data doesn't lie in the body");
    // A frame's data may be longer than its elements.
    const width = Math.ceil(DTYPES[dtype][0] / 8);
    const used = body && width ? Math.min(length, spanOf(width, shape, strides)) : length;
    const metadata = this.metadata(extension, 2);
    return new View(dtype, shape, cells.subarray(offset, offset + used), {
      strides,
      dimNames: axes.map((axis) => this.text(axis, 1) || null),
      name: this.text(extension, 1),
      metadata: outer ? new Map([...outer, ...metadata]) : metadata,
    });
  }

  dataRange(table: number): [number, number] {
    const data = this.field(table, 4);
    need(data > 0, "the table lacks its data");
    return [this.number(data, 8), this.number(data + 8, 8)];
  }

  private dtype(table: number, stated: string): DType {
    const [code, type] = [this.scalar(table, 0, 1), this.child(table, 1)];
    this.field(type, 0); // A type without fields lies in the buffer too.
    if (code === BOOL && ["", "bool"].includes(stated)) return "bool";
    const hasField = [INT, FLOAT, FIXED].includes(code);
    const first = hasField ? this.scalar(type, 0, code === FLOAT ? 2 : 4) : 0;
    const stored = [code, first, Number(code === INT && this.scalar(type, 1, 1) !== 0)];
    const dtype = stated ? dtypesOf(stored).find((one) => one === stated) : plainDType(stored);
    need(dtype !== undefined, "the type and the dtype don't fit");
    return dtype;
  }

  metadata(table: number, slot: number): Map<string, string> {
    const at = this.child(table, slot);
    const entry = (at: number) => [this.text(at, 0), this.text(at, 1)] as const;
    const metadata = this.knownMetadata.get(at) ?? new Map(this.tables(table, slot, 48).map(entry));
    this.knownMetadata.set(at, metadata);
    return metadata;
  }

  private text(table: number, slot: number): string {
    const bytes = this.vector(table, slot, 1);
    this.count(bytes.length);
    return text(bytes);
  }

  /** The tables of a vector. Each counts as `cost` bytes of the header. */
  tables(table: number, slot: number, cost: number): number[] {
    return this.positions(table, slot, 4, cost).map((at) => this.follow(at));
  }

  private positions(table: number, slot: number, width: number, cost: number): number[] {
    const length = this.vector(table, slot, width).length / width;
    this.count(length * cost);
    const start = this.child(table, slot) + 4;
    return Array.from({ length }, (_, index) => start + index * width);
  }

  private vector(table: number, slot: number, width: number): Uint8Array {
    const at = this.child(table, slot);
    const end = at + 4 + (at && width * this.number(at, 4));
    need(end <= this.bytes.length, "a vector passes the end of the buffer");
    return this.bytes.subarray(at + 4, end);
  }

  child(table: number, slot: number): number {
    const at = this.field(table, slot);
    return at && this.follow(at);
  }

  scalar(table: number, slot: number, width: 1 | 2 | 4 | 8): number {
    const at = this.field(table, slot);
    return at && this.number(at, width);
  }

  /** The position of a field; 0 if it, or the table, is left out. */
  field(table: number, slot: number): number {
    if (!table) return 0;
    const [vtable, entry] = [table - (this.number(table, 4) | 0), 4 + 2 * slot];
    const offset = entry + 2 <= this.number(vtable, 2) ? this.number(vtable + entry, 2) : 0;
    return offset && table + offset;
  }

  follow(at: number): number {
    const target = at + this.number(at, 4);
    need(target > 0 && target % 4 === 0, "an offset is not aligned");
    return target;
  }

  /** A number of 8 bytes has a sign, and a narrower one has none. */
  number(at: number, width: 1 | 2 | 4 | 8): number {
    need(at >= 0 && at + width <= this.bytes.length, "an offset leaves the buffer");
    if (width === 8) return Number(this.numbers.getBigInt64(at, true));
    if (width === 4) return this.numbers.getUint32(at, true);
    return width === 2 ? this.numbers.getUint16(at, true) : this.numbers.getUint8(at);
  }

  private count(size: number): void {
    this.headerBytes += size;
    need(this.headerBytes <= MAX_HEADER_BYTES, "the names and shapes pass 128 MiB");
  }
}

function need(condition: boolean, otherwise: string): asserts condition {
  if (!condition) throw new TableError(otherwise);
}

function product(sizes: readonly number[]): number {
  return sizes.reduce((all, size) => all * size, 1);
}

function padded(size: number, multiple: number): number {
  return Math.ceil(size / multiple) * multiple;
}

/** The bytes from the first element to the end of the last. */
function spanOf(width: number, shape: number[], strides: number[]): number {
  if (strides.length === 0 || shape.includes(0)) return width * product(shape);
  return shape.reduce((span, size, axis) => span + (strides[axis] ?? 0) * (size - 1), width);
}

const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

function text(bytes: Uint8Array): string {
  try {
    return decoder.decode(bytes);
  } catch {
    throw new TableError("a string is not UTF-8");
  }
}

function utf8(string: string): Uint8Array {
  need(typeof string === "string", "a name or metadata must be a string");
  need(!/\p{Surrogate}/u.test(string), "a string has half of a surrogate pair");
  return new TextEncoder().encode(string);
}

function dtypesOf(stored: number[]): DType[] {
  const fits = (dtype: DType) => stored.every((field, at) => DTYPES[dtype][2 + at] === field);
  return (Object.keys(DTYPES) as DType[]).filter(fits);
}

function plainDType(stored: number[]): DType | undefined {
  return stored[0] === FIXED ? undefined : dtypesOf(stored)[0];
}

function addText(builder: Builder, string: string | null | undefined): number {
  return string ? builder.createString(utf8(string)) : 0;
}

function addTable(builder: Builder, offsets: number[]): number {
  builder.startObject(offsets.length);
  for (const [slot, offset] of offsets.entries()) builder.addFieldOffset(slot, offset, 0);
  return builder.endObject();
}

function addVector(builder: Builder, tables: number[]): number {
  builder.startVector(4, tables.length, 4);
  for (const table of [...tables].reverse()) builder.addOffset(table);
  return builder.endVector();
}

function addMetadata(builder: Builder, metadata: ReadonlyMap<string, string>): number {
  const addString = (string: string) => builder.createString(utf8(string));
  const entries = [...metadata].map((entry) => addTable(builder, entry.map(addString)));
  return entries.length ? addVector(builder, entries) : 0;
}
