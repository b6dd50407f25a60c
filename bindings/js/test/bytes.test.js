import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { tableFromArrays, tableFromIPC } from "apache-arrow";
import * as ort from "onnxruntime-web";
import * as parquet from "parquet-wasm";
import { decode, encode, FORMATS, open, Tensor, TensorwireError } from "tensorwire";
import { fromArrow, toArrow } from "tensorwire/arrow";
import { command, counting, ROOT, temporaryFolder } from "./support.js";

const folder = temporaryFolder();
const quiet = { onWarning() {} };
const matrix = new Tensor(counting(6), [2, 3], { name: "m" });

test("every frozen file gives what the native command gives", async () => {
  const frozen = join(ROOT, "tests/frozen");
  const paths = readdirSync(frozen, { recursive: true, withFileTypes: true })
    .filter((entry) =>
      FORMATS.some(({ extensions }) => extensions.includes(entry.name.split(".").at(-1))),
    )
    .filter((entry) => entry.isFile() && !/\.index\.|\.raw$|^zarr\.json$/.test(entry.name));
  assert.ok(paths.length > 100);
  for (const { parentPath, name } of paths) {
    const path = join(parentPath, name);
    const hasNulls = name === "nulls.parquet";
    const options = hasNulls ? { ...quiet, fillNull: -1 } : quiet;
    const file = await open(new File([readFileSync(path)], name), options);
    const tensors = decode(readFileSync(path), file.format, options);
    assert.deepEqual(tensors, await Promise.all(file.entries.map((_, at) => file.load(at))), name);
    const filling = hasNulls ? ["--fill-null=-1"] : [];
    const native = command("convert", path, ...filling, "--to", "flatbuffer-bundle", "-o", "-");
    assert.deepEqual(
      Buffer.from(await (await file.convert("flatbuffer-bundle", quiet)).arrayBuffer()),
      native,
      name,
    );
    assert.deepEqual(decode(encode(tensors, "flatbuffer-bundle")), tensors, name);
  }
});

test("compressed files pass to and from the native command, with their checksums", () => {
  const tensor = new Tensor(
    counting(300_000, Int32Array).map((at) => at % 1000),
    [1000, 300],
    { name: "m" },
  );
  const codecs = {
    parquet: ["zstd", "snappy", "lz4", "deflate"],
    "arrow-file": ["zstd", "lz4"],
    npz: ["deflate"],
  };
  for (const [format, all] of Object.entries(codecs)) {
    for (const compression of all) {
      const path = join(folder, "compressed");
      writeFileSync(path, encode(tensor, format, { compression }));
      const native = command(
        "convert",
        path,
        "--to",
        format,
        "--compression",
        compression,
        "-o",
        "-",
      );
      assert.deepEqual(decode(native), [tensor], `${format} ${compression}`);
      native[native.length >> 2] ^= 1;
      assert.throws(() => decode(native), TensorwireError, `${format} ${compression}`);
    }
  }
});

test("a damaged file is an error, after which the module works", () => {
  for (const { name: format } of FORMATS.filter(({ isWritable }) => isWritable)) {
    const schema =
      format === "flatbuffer-message"
        ? "include 'tensor.fbs'; root_type tensorwire.Tensor;"
        : undefined;
    const whole = matrix.change({
      cast: { ivecs: "i32", bvecs: "u8", png: "u8" }[format] ?? "f32",
    });
    const bytes = encode(whole, format, { schema, ...quiet });
    const options = format === "raw" ? { inputDtype: "f32" } : { schema, ...quiet };
    for (let at = 0; at < bytes.length; at++) {
      for (const damaged of [
        bytes.with(at, bytes[at] ^ 0x81),
        bytes.with(at, 0x7f),
        bytes.subarray(0, at),
      ]) {
        try {
          decode(damaged, format, options);
        } catch (error) {
          assert.ok(error instanceof TensorwireError, `${format} at ${at}: ${error}`);
        }
      }
    }
    assert.deepEqual(decode(bytes, format, options)[0].data, whole.data);
  }
});

test("data stays valid when its input changes and the module's memory grows", () => {
  const bytes = encode(matrix, "safetensors");
  const [first] = decode(bytes.buffer);
  bytes.fill(0);
  const large = new Tensor(new Uint8Array(2 ** 26), [2 ** 13, 2 ** 13]);
  assert.equal(large.change({ transpose: [1, 0] }).data.length, 2 ** 26);
  assert.deepEqual(first, matrix);
});

test("strings, bytes, media and labels are kept whole", () => {
  const metadata = JSON.parse('{"__proto__": "x", "k": "\\u0000"}');
  const tensors = [
    new Tensor(["\ufeffa", "", "😀\0"], [3, 1], {
      name: "\ufeff<b>",
      dimNames: ["row", null],
      metadata,
    }),
    new Tensor([new Uint8Array([255, 0])], []),
    new Tensor([{ tag: "png", payload: new Uint8Array([1]) }], [1], { dtype: "image" }),
    new Tensor(new BigUint64Array([2n ** 64n - 1n])),
  ];
  assert.deepEqual(decode(encode(structuredClone(tensors), "flatbuffer-bundle")), tensors);
  assert.equal(String(tensors[3]), "[18446744073709551615]");
  assert.throws(() => encode(new Tensor(["\ud800"]), "json"), /surrogate/);
  assert.throws(() => encode(new Tensor(["a"], [1], { name: "\ud800" }), "json"), /surrogate/);
});

test("options are the library's, and a refusal names the way out", () => {
  const named = new Tensor(new Float32Array([0.1]), [1], { name: "a.w", dimNames: ["n"] });
  assert.throws(() => encode(named, "npy"), {
    kind: "WouldLoseData",
    message: /\{ dropDimNames: true \}/,
  });
  assert.throws(() => named.change({ cast: "bf16" }), /\{ round: true \}/);
  assert.deepEqual(named.change({ cast: "bf16", round: true }).data, new Uint16Array([0x3dcd]));
  assert.equal(named.change({ rename: { "a.": "b.", a: "c" } }).name, "b.w");
  assert.throws(() => named.change({ colour: 1 }), /no option "colour"/);
  assert.throws(() => named.change({ compression: "lz4" }), /no meaning/);
  assert.throws(() => decode(new Uint8Array(4), "mcap"), /mcap/);
  const warnings = [];
  encode(matrix, "npy", { onWarning: (message) => warnings.push(message) });
  assert.match(warnings.join(), /name/);
  assert.deepEqual(matrix.stats({ bins: 2 }).histogram, [3, 3]);
});

test("a tensor refuses elements that don't fit it", () => {
  assert.throws(() => new Tensor(counting(6), [4]), /has 4 elements, not 6/);
  assert.throws(() => new Tensor(counting(6), [6], { dtype: "i32" }), /Int32Array/);
  assert.throws(() => new Tensor(counting(6), [-2, -3]), /negative/);
  assert.throws(() => new Tensor(7), /an array or bytes/);
  assert.throws(() => new Tensor(counting(6), [6], { dimnames: ["n"] }), /no option "dimnames"/);
  assert.throws(() => matrix.stats({ bin: 2 }), /no option "bin"/);
  assert.throws(() => new Tensor(["a", 2]), /not all/);
});

test("bytes and plain arrays make a tensor, exactly or not at all", () => {
  const like = { name: "m", dtype: "f32" };
  const unaligned = Uint8Array.from([0, ...new Uint8Array(matrix.data.buffer)]).subarray(1);
  for (const data of [matrix.data.buffer, unaligned, [0, 1, 2, 3, 4, 5n]]) {
    assert.deepEqual(new Tensor(data, [2, 3], like), matrix);
  }
  assert.deepEqual(
    new Tensor(
      [
        [0, 1, 2],
        [3, 4, 5],
      ],
      undefined,
      like,
    ),
    matrix,
  );
  const dtypes = [[Number.NaN], [1n], [true], [["a"]]].map((data) => new Tensor(data).dtype);
  assert.deepEqual(dtypes, ["f64", "i64", "bool", "string"]);
  const inexact = {
    f32: 0.1,
    u8: 256,
    i32: Number.NaN,
    i64: 0.5,
    u64: -1,
    bool: 2,
    f64: 2n ** 53n + 1n,
  };
  for (const [dtype, value] of Object.entries(inexact)) {
    assert.throws(() => new Tensor([value], [], { dtype }), /has no value/, dtype);
  }
  assert.throws(() => new Tensor([1], [], { dtype: "bf16" }), /cast that/);
  assert.throws(() => new Tensor([[1], [2, 3]]), /different lengths/);
  assert.throws(() => new Tensor(new Uint8Array(4), undefined, like), /bytes and a shape/);
});

test("a record batch and a vector of Arrow JS give tensors too", () => {
  const table = tableFromArrays({ x: counting(3) });
  assert.deepEqual(fromArrow(table.batches[0]), fromArrow(table));
  assert.deepEqual(fromArrow(table.getChild("x")), [new Tensor(counting(3))]);
});

test("Arrow JS and parquet-wasm trade tables with us", () => {
  const table = toArrow([matrix, new Tensor(["a", "b"], [2], { name: "id" })]);
  assert.deepEqual([...table.getChild("m").get(1)], [3, 4, 5]);
  assert.deepEqual(fromArrow(table, { select: "m" }), [matrix]);
  assert.deepEqual(
    fromArrow(tableFromArrays({ x: new Int16Array([7]) }))[0].data,
    new Int16Array([7]),
  );
  const theirs = parquet
    .readParquet(encode(matrix, "parquet", { compression: "zstd" }))
    .intoIPCStream();
  assert.deepEqual([...tableFromIPC(theirs).getChild("m").get(0)], [0, 1, 2]);
  assert.deepEqual(decode(parquet.writeParquet(parquet.Table.fromIPCStream(theirs))), [matrix]);
});

test("a model of onnxruntime-web takes our tensors, and we take its", async () => {
  // The protobuf of a model that negates f32 of any shape.
  const field = (number, ...parts) => {
    const bytes = parts.flatMap((part) =>
      typeof part === "string" ? [...Buffer.from(part)] : part,
    );
    return [(number << 3) | 2, bytes.length, ...bytes];
  };
  const floats = (name) => [field(1, name), field(2, field(1, [8, 1]))];
  const node = field(1, field(1, "x"), field(2, "y"), field(4, "Neg"));
  const graph = field(7, node, field(2, "g"), field(11, ...floats("x")), field(12, ...floats("y")));
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(
    new Uint8Array([8, 8, ...graph, ...field(8, [16, 17])]),
  );
  const { y } = await session.run({ x: matrix.toOnnx(ort.Tensor) });
  assert.deepEqual(
    Tensor.fromOnnx(y),
    new Tensor(
      matrix.data.map((value) => -value),
      [2, 3],
    ),
  );
  for (const tensor of [
    matrix.change({ cast: "f16" }),
    new Tensor(["a"]),
    matrix.change({ cast: "i64" }),
  ]) {
    assert.deepEqual(Tensor.fromOnnx(tensor.toOnnx(ort.Tensor), tensor), tensor);
  }
  assert.throws(() => matrix.change({ cast: "bf16" }).toOnnx(ort.Tensor), /no bf16/);
});

test("the slim entry has all but Parquet, which it refuses by name", async () => {
  const slim = await import("tensorwire/slim");
  assert.deepEqual(slim.decode(encode(matrix, "arrow-file"))[0].data, matrix.data);
  assert.throws(() => slim.decode(encode(matrix, "parquet")), /parquet/i);
  assert.throws(() => slim.encode(matrix, "parquet"), /parquet/i);
});
