// As rewrite.cpp.
import { readFileSync, writeFileSync } from "node:fs";
import {
  readBundle,
  readFrame,
  TableError,
  View,
  writeBundle,
  writeFrame,
} from "./tensorwire_table.js";

function rewriteFrames(path: string, bytes: Uint8Array): void {
  const views = [];
  for (let at = 0; at < bytes.length; ) {
    const { view, length } = readFrame(bytes.subarray(at));
    views.push(view);
    at += length;
  }
  for (const format of ["flatbuffer", "arrow-tensor"] as const)
    writeFileSync(`${path}.${format}`, Buffer.concat(views.map((one) => writeFrame(one, format))));
}

if (process.argv.length === 2) {
  const labels = { name: "matrix", dimNames: ["row", null], metadata: new Map([["unit", "m"]]) };
  const numbers = new Int16Array([1, 2, 3, 4, 5, 6]);
  const matrix = new View("i16", [3, 2], numbers, { strides: [2, 6], ...labels });
  const words = View.ofElements("string", [3], ["a", "", "é"]);
  console.log(`${matrix.values("i16")[5]} ${words.strings()[2]}`);
  writeFileSync("made.fbb", writeBundle([matrix, words]));
  for (const element of [new Uint16Array([300]), [0.5], 1, undefined]) {
    try {
      View.ofElements("binary", [2], ["a", element as never]);
      console.log(`taken as bytes: ${element}`);
    } catch (error) {
      if (!(error instanceof TableError)) throw error;
    }
  }
  try {
    matrix.values("f32");
  } catch (error) {
    console.log((error as TableError).message);
  }
}

for (const path of process.argv.slice(2)) {
  try {
    if (path.endsWith(".frames")) {
      rewriteFrames(path, readFileSync(path));
      continue;
    }
    // No typed array but one of bytes can start at an odd address.
    const { tensors, metadata } = readBundle(
      Uint8Array.from([0, ...readFileSync(path)]).subarray(1),
    );
    writeFileSync(`${path}.out`, writeBundle(tensors, metadata));
    for (const tensor of tensors.filter(({ dtype }) => dtype === "f32")) tensor.values("f32");
  } catch (error) {
    if (!(error instanceof TableError)) throw error;
    console.log(path, error.message);
  }
}
