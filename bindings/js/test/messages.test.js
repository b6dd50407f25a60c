import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { DecodeStream, decode, encode, Tensor } from "tensorwire";
import { command, counting, ROOT, temporaryFolder } from "./support.js";

const matrix = new Tensor(counting(6), [2, 3], { name: "m" });

test("a schema is a path, text or bytes, and gives what the native command gives", () => {
  const kinds = join(ROOT, "tests/fixtures/schemas/kinds");
  const options = ["--schema", `${kinds}.fbs`, "--to", "flatbuffer", "-o", "-"];
  const native = decode(command("convert", `${kinds}.bin`, ...options), "flatbuffer");
  const text = readFileSync(`${kinds}.fbs`, "utf8");
  for (const schema of [`${kinds}.fbs`, text, readFileSync(`${kinds}.bfbs`)]) {
    assert.deepEqual(decode(readFileSync(`${kinds}.bin`), undefined, { schema }), native);
    const again = encode(native, "flatbuffer-message", { schema });
    assert.deepEqual(decode(again, undefined, { schema }), native);
  }
  assert.throws(() => encode(matrix, "flatbuffer-message"), /give it with \{ schema \}/);
});

test("a schema finds its includes, on the disk or among those that are given", () => {
  const folder = temporaryFolder();
  const files = {
    "a.fbs": 'include "b.fbs"; table A { m: tensorwire.Tensor; b: B; } root_type A;',
    "b.fbs": 'include "a.fbs"; include "tensor.fbs"; table B {}',
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const bytes = encode(matrix, "flatbuffer-message", { schema: files });
  assert.deepEqual(decode(bytes, undefined, { schema: join(folder, "a.fbs") }), [matrix]);
  assert.throws(() => decode(bytes, undefined, { schema: files["a.fbs"] }), /no file "b.fbs"/);
});

async function streamed(pieces, ...settings) {
  const tensors = [];
  const bytes = ReadableStream.from(pieces);
  try {
    for await (const tensor of bytes.pipeThrough(new DecodeStream(...settings))) {
      tensors.push(tensor);
      await new Promise(setImmediate);
    }
  } catch (error) {
    return { tensors, kind: error.kind, offset: error.offset };
  }
  return { tensors };
}

test("a stream gives all the tensors before a cut or damage, and then the place of that", async () => {
  const three = [matrix, matrix, matrix];
  const log = { schema: "include 'tensor.fbs'; root_type tensorwire.Tensor;", sizePrefixed: true };
  for (const [format, options] of [
    ["flatbuffer", {}],
    ["flatbuffer-message", log],
  ]) {
    const bytes = encode(three, format, options);
    const oneByOne = Array.from(bytes, (byte) => Uint8Array.of(byte));
    assert.deepEqual(await streamed(oneByOne, format, options), { tensors: three });
    const [tensors, offset] = [three.slice(1), bytes.length - 50];
    const cut = await streamed([bytes.subarray(0, offset)], format, options);
    assert.deepEqual(cut, { tensors, kind: "Truncated", offset });
    const third = (bytes.length / 3) * 2;
    const damaged = await streamed([bytes.fill(0x7f, third + 4, third + 8)], format, options);
    assert.deepEqual([damaged.tensors, damaged.kind], [tensors, "Malformed"]);
    assert.ok(damaged.offset >= third);
  }
  assert.throws(() => new DecodeStream("npz"), /not as a stream/);
});
