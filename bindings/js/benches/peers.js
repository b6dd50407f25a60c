// Prints the sizes and times that docs/performance.md has. Run `npm run build` first.
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { tableFromIPC } from "apache-arrow";
import { readParquet } from "parquet-wasm";
import { decode, encode, Tensor } from "tensorwire";

function median(work) {
  const times = Array.from({ length: 11 }, () => {
    const start = performance.now();
    work();
    return performance.now() - start;
  });
  return times.sort((a, b) => a - b)[5];
}

for (const path of [
  "../dist/slim/tensorwire.wasm",
  "../dist/src/tensorwire.wasm",
  "../node_modules/parquet-wasm/esm/parquet_wasm_bg.wasm",
]) {
  const { length } = gzipSync(readFileSync(new URL(path, import.meta.url)), { level: 9 });
  console.log(`${path}: ${(length / 1e6).toFixed(2)} MB gzipped`);
}

const few = new Tensor(Float32Array.from({ length: 256 }, (_, at) => Math.sin(at)));
const [message, text] = [encode(few, "flatbuffer"), JSON.stringify([...few.data])];
const [own, peer] = [() => decode(message, "flatbuffer"), () => JSON.parse(text)].map((work) =>
  median(() => {
    for (let round = 0; round < 10_000; round++) work();
  }),
);
console.log(`decode 1 KiB: ${(own / 10).toFixed(1)} µs; JSON.parse ${(peer / 10).toFixed(1)} µs`);

const values = Float32Array.from({ length: 16 << 20 }, (_, at) => Math.sin(at));
const [tensor, used] = [new Tensor(values, [16 << 10, 1024], { name: "x" }), values.slice()];
const [copy, inPlace] = [median(() => values.slice()), median(() => used.set(values))];
const show = (name, time) =>
  console.log(
    `${name}: ${time.toFixed(1)} ms, ${(time / copy).toFixed(2)} new copies, ${(time / inPlace).toFixed(1)} in place`,
  );
show("a copy into a new array", copy);
show("a copy into a used array", inPlace);

const column = (table) => table.getChild("x").getChildAt(0).toArray();
for (const format of ["npy", "safetensors", "flatbuffer-bundle", "arrow-stream", "parquet"]) {
  const bytes = encode(tensor, format, { onWarning() {} });
  show(
    `decode ${format}`,
    median(() => decode(bytes, format)),
  );
  if (format === "arrow-stream")
    show(
      "  Arrow JS",
      median(() => column(tableFromIPC(bytes))),
    );
  if (format === "parquet")
    show(
      "  parquet-wasm",
      median(() => column(tableFromIPC(readParquet(bytes).intoIPCStream()))),
    );
}
