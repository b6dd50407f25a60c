import {
  checked,
  countOf,
  type DTypeOf,
  dtypeOf,
  type ElementsOf,
  flattened,
  fromBytes,
  type GivenElements,
  toBytes,
} from "./elements.js";
import { check, checkKeys, TensorwireError } from "./errors.js";
import { type Answer, type Callbacks, callNow, type DType, type Entry } from "./module.js";
import { Source } from "./sources.js";
import type { Changing, Limits } from "./tables.js";

export type ChangeOptions = Changing & Limits & Callbacks;

/** The range, mean and deviation are those of the finite elements, and null if there are none. */
export interface Stats {
  min: number | null;
  max: number | null;
  mean: number | null;
  std: number | null;
  /** The exact `min` and `max` of integers, in decimal. */
  integerRange: [string, string] | null;
  nan: number;
  inf: number;
  zeros: number;
  /** The counts of the finite elements, in bins of one width from `min` to `max`. */
  histogram: number[];
}

const ONNX_TYPES = {
  f16: "float16",
  f32: "float32",
  f64: "float64",
  i8: "int8",
  i16: "int16",
  i32: "int32",
  i64: "int64",
  u8: "uint8",
  u16: "uint16",
  u32: "uint32",
  u64: "uint64",
  bool: "bool",
  string: "string",
} as const;

type Labels = Partial<Omit<Entry, "shape" | "dtype">>;
/** The keys that `labels` may have. With `shape` and `data`, another tensor can be passed for them. */
const LABELS = ["dtype", "name", "dimNames", "metadata", "shape", "data"];

/** A dtype, a shape and elements, with names and metadata. It is a plain object, with nothing to free. */
class Tensor<D extends DType = DType> implements Entry {
  /**
   * The elements in row-major order. A complex number is two floats. What JavaScript has no array
   * for, such as bf16, is given as its bits; `change({ cast: "f32" })` gives the values.
   */
  readonly data: ElementsOf<D>;
  readonly dtype: D;
  readonly shape: readonly number[];
  readonly dimNames: readonly (string | null)[];
  readonly name: string | null;
  readonly metadata: Readonly<Record<string, string>>;

  constructor(
    given: GivenElements,
    shape?: readonly number[],
    labels: Labels & { dtype?: D } = {},
  ) {
    checkKeys(labels, LABELS);
    const [data, ownShape] = flattened(given);
    this.dtype = labels.dtype ?? (dtypeOf(data) as D);
    this.data = checked(this.dtype, data, shape !== undefined) as ElementsOf<D>;
    const count = countOf(this.dtype, this.data);
    this.shape = [...(shape ?? ownShape ?? [count])];
    this.dimNames = [...(labels.dimNames ?? this.shape.map(() => null))];
    this.name = labels.name || null;
    this.metadata = labels.metadata ?? {};
    check(
      this.shape.every((size) => Number.isSafeInteger(size) && size >= 0),
      "each size must be a whole number, and not negative",
    );
    const wanted = this.shape.reduce((all, size) => all * size, 1);
    check(
      wanted === count,
      () => `the shape [${this.shape.join(", ")}] has ${wanted} elements, not ${count}`,
    );
    check(this.dimNames.length === this.shape.length, "each axis needs one name, or null");
    check(!(Symbol.iterator in this.metadata), "metadata must be a plain object");
  }

  /** Shares the elements of a tensor of onnxruntime. */
  static fromOnnx(
    tensor: { type: string; data: unknown; dims: readonly number[] },
    labels: Labels = {},
  ): Typed {
    const dtype = Object.entries(ONNX_TYPES).find(([, type]) => type === tensor.type)?.[0];
    if (!dtype)
      throw new TensorwireError("TypeMismatch", `onnxruntime's ${tensor.type} is not supported`);
    return new Typed(tensor.data as GivenElements, tensor.dims, {
      ...labels,
      dtype: dtype as DType,
    });
  }

  /** A tensor of onnxruntime that shares the elements: `tensor.toOnnx(ort.Tensor)`. */
  toOnnx<T>(OnnxTensor: new (...parameters: never[]) => T): T {
    const type = ONNX_TYPES[this.dtype as keyof typeof ONNX_TYPES];
    if (!type)
      throw new TensorwireError(
        "TypeMismatch",
        `onnxruntime takes no ${this.dtype}; cast it first`,
      );
    return Reflect.construct(OnnxTensor, [type, this.data, this.shape]);
  }

  /** A new tensor that is sliced, transposed, reshaped or cast. A cast is exact unless it may `round`. */
  change(options: ChangeOptions): Typed {
    return only(tensorsOf(callNow({ action: "load", sources: [sourceOf([this])], options })));
  }

  stats({ bins = 0, ...others }: { bins?: number } = {}): Stats {
    checkKeys(others, []);
    return callNow<Stats[]>({ action: "stats", sources: [sourceOf([this])], measure: { bins } })
      .result[0];
  }

  /** The first few elements, each exactly. */
  toString(): string {
    return callNow<string[]>({ action: "preview", sources: [sourceOf([this])] }).result[0];
  }
}

/** A check of `dtype` tells TypeScript what `data` is. */
type Typed<D extends DType = DType> = D extends DType ? Tensor<D> : never;

const Typed = Tensor as unknown as Pick<typeof Tensor, "fromOnnx"> & {
  readonly prototype: Typed;
  /** From a typed array or bytes, which it shares, or from plain arrays whose values fit the dtype exactly. */
  new <D extends DType>(
    data: GivenElements,
    shape: readonly number[] | undefined,
    labels: Labels & { dtype: D },
  ): Typed<D>;
  /** The dtype is by default that of the array, and the shape that of its nesting. */
  new <A extends GivenElements>(
    data: A,
    shape?: readonly number[],
    labels?: Labels,
  ): Typed<DTypeOf<A>>;
};

export { Typed as Tensor };

export function sourceOf(given: Tensor | Iterable<Tensor>): Source {
  const tensors = Symbol.iterator in Object(given) ? [...(given as Tensor[])] : [given as Tensor];
  // A tensor that has come from a worker has lost its class.
  const all = tensors.map((one) => {
    const { data, shape, dtype, name, dimNames, metadata } = one ?? {};
    return new Tensor(data, shape, { dtype, name, dimNames, metadata });
  });
  const headers = all.map(({ data: _, ...entry }) => entry);
  return Source.ofBytes(
    { tensors: headers },
    all.map(({ data }) => toBytes(data)),
  );
}

export function tensorsOf({ tensors }: Answer<unknown>): Typed[] {
  return tensors.map(
    ({ entry, bytes }) => new Typed(fromBytes(entry.dtype, bytes), entry.shape, entry),
  );
}

export function only<T>(all: T[]): T {
  check(all.length === 1, `the options make ${all.length} tensors of one`);
  return all[0];
}
