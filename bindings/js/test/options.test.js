import assert from "node:assert/strict";
import test from "node:test";
import { tableFromArrays, tableToIPC } from "apache-arrow";
import { decode, encode, open, Tensor } from "tensorwire";
import { counting } from "./support.js";

const matrix = (labels) => new Tensor(counting(6), [2, 3], labels);
const bytes = encode(
  ["1", "0", " a, b=c"].map((name) => matrix({ name })),
  "flatbuffer-bundle",
);
const names = (options) => decode(bytes, undefined, options).map(({ name }) => name);

test("in an array, a number is a number and a string is a name", () => {
  const digits = matrix({ dimNames: ["1", "0"] });
  assert.deepEqual(digits.change({ transpose: [0, 1n] }).shape, [2, 3]);
  assert.deepEqual(digits.change({ transpose: "0,1" }).shape, [2, 3]);
  assert.deepEqual(digits.change({ transpose: ["0", "1"] }).shape, [3, 2]);
  assert.deepEqual([names({ select: 0 }), names({ select: ["0"] })], [["1"], ["0"]]);
  assert.throws(() => names({ select: ["2"] }), /no tensor "2"/);
});

test("the strings of an array or an object arrive as they are", () => {
  const dimNames = ["a, b", " c]"];
  const named = matrix().change({ dimNames });
  assert.deepEqual(named.dimNames, dimNames);
  assert.deepEqual(named.change({ transpose: dimNames.toReversed() }).shape, [3, 2]);
  assert.deepEqual(matrix().change({ dimNames: [undefined, "W"] }).dimNames, [null, "W"]);
  assert.throws(() => matrix().change({ dimNames: ["H,W"] }), { kind: "InvalidArgument" });
  assert.deepEqual(names({ select: [" a, b=c"], rename: { " a, b=": "x=" } }), ["x=c"]);
});

test("an empty array chooses nothing", () => {
  assert.deepEqual([names({ select: [] }), names({ match: [] })], [[], []]);
  assert.equal(names({ exclude: [] }).length, 3);
  assert.equal(matrix().change({ cast: "f64", only: [] }).dtype, "f32");
});

test("what is no text is not made into some, and no option is passed over", () => {
  for (const value of [undefined, null, { a: 1 }]) {
    assert.throws(() => encode(matrix(), "flatbuffer", { metadata: { k: value } }), /strings/);
  }
  assert.throws(() => names({ fillNull: [1] }), /one value/);
  assert.throws(() => matrix().change({ metadata: { k: "v" } }), /no meaning/);
});

test("advice names only what its call takes", async () => {
  assert.throws(() => encode([matrix(), matrix()], "npy"), /a second$/);
  assert.throws(() => decode(new Uint8Array([9, 9, 9])), /say which with `format`$/);
  const file = await open(new Blob([tableToIPC(tableFromArrays({ x: [1, null] }), "file")]));
  await assert.rejects(file.load("x"), /when you open the input, pass \{ dropNulls: true \}/);
});
