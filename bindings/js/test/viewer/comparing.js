import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Float32, Table, tableFromArrays, tableToIPC, vectorFromArray } from "apache-arrow";
import { encode, Tensor } from "tensorwire";
import { ROOT, serve } from "../support.js";
import { folder, made, put } from "./page.js";

const complex = (...parts) =>
  new Tensor(new Float32Array(parts), [2], { name: "complex", dtype: "complex64" });
const wide = (value) => new Tensor(new BigInt64Array([1n, value]), [2], { name: "wide" });
const weight = made("weight", [1200, 900], Math.sin);
const tuned = made("weight", [1200, 900], (at) => Math.sin(at) + (at === 1000 * 900 + 30 ? 90 : 0));
const bias = made("bias", [200], Math.cos);
const a = put("a/model.fbb", [
  bias,
  weight,
  complex(1, 1, 3, 4),
  wide(2n ** 53n),
  made("old", [2], () => 5),
]);
const b = put("b/model.fbb", [
  bias.change({ cast: "bf16", round: true }),
  tuned,
  complex(1, 1, 4, 3),
  wide(2n ** 53n + 1n),
  made("new", [2], () => 6),
]);
const slow = await serve(folder);

export default {
  async "each tensor's error is listed, across dtypes, and the largest is found and pictured"(
    page,
  ) {
    await page.open(a, b);
    await page.shows("#verdict", "4 changed, 1 added, 1 removed.");
    assert.deepEqual(await page.texts(".input .tag"), ["A", "B"]);
    assert.deepEqual(await page.texts("#tree :is(b, .badge)"), [
      "complex",
      "27%",
      "weight",
      "12%",
      "bias",
      "0.13%",
      "wide",
      "1.1e-14%",
      "new",
      "added",
      "old",
      "removed",
    ]);
    await page.choose("weight");
    assert.deepEqual(
      await page.point(...(await page.middleOf([168, 34, 24, 255], "error"))),
      [1000, 30],
    );
    await page.click("Largest error");
    await page.shows("#value", "[1000, 30] A");
    await page.choose("bias");
    await page.shows("#difference", "f32 → bf16");
    for (const name of ["complex", "wide"]) {
      await page.choose(name);
      assert.equal((await page.texts("[data-layer=b] td[data-changed=true]")).length, 1, name);
    }
    for (const [name, value] of [
      ["new", "6.0"],
      ["old", "5.0"],
    ]) {
      await page.choose(name);
      await page.shows("#value", value);
    }
  },

  async "quantized weights, nulls and metadata never pass for the same"(page) {
    const quantized = readFileSync(join(ROOT, "samples/model-q4.gguf"));
    const [original, changed] = [put("q.gguf", quantized), Buffer.from(quantized)];
    changed[changed.length - 90] ^= 1;
    await page.open(original, put("r.gguf", changed));
    await page.shows("#verdict", "1 changed");
    await page.shows("#tree [role=treeitem]", "%Q4_0");

    const table = (last) =>
      tableToIPC(
        tableFromArrays({ id: new Int32Array(2) }).assign(
          new Table({ x: vectorFromArray([null, last], new Float32()) }),
        ),
        "file",
      );
    await page.open(put("1.arrow", table(1)), put("2.arrow", table(2)));
    await page.shows("[data-tone=unsure]", "Not compared: 1 tensor");
    await page.choose("x");
    await page.click("Drop the rows with nulls");
    await page.shows("#value", "A 1.0 B 2.0");

    const noted = (note) =>
      encode([new Tensor([1], [1], { name: "w", metadata: { note } })], "safetensors");
    await page.open(put("1.safetensors", noted("one")), put("2.safetensors", noted("two")));
    await page.shows("[data-tone=differs]", "The metadata differs");
    await page.open(put("1.fbb", [bias]), put("2.fbb", [bias.change({ cast: "f64" })]));
    await page.shows("[data-tone=differs]", "1 with only the stored numbers");
  },

  async "a scale is applied to both inputs or to neither"(page) {
    const packed = made("t", [2], () => 6, { metadata: { scale_factor: "0.5" } }, Int16Array);
    await page.open(put("packed.fbb", [packed]));
    await page.click("Apply its scale");
    await page.shows("#value", "= 3.0");
    await page.add("Compare", put("packed too.fbb", [packed]));
    await page.shows("#verdict", "The same");
    await page.shows("#value", "A 3.0 B 3.0");
    await page.click("Scales are applied");
    await page.shows("#value", "A 6 B 6");
  },

  async "f8 weights are compared with their scales"(page) {
    const stored = made("w", [2, 2], () => 16).change({ cast: "f8e4m3fn" });
    const scaled = put("8.safetensors", [stored, made("w_scale", [], () => 0.25)], "safetensors");
    await page.open(put("32.safetensors", [made("w", [2, 2], () => 5)], "safetensors"), scaled);
    await page.shows("#tree .badge", "20%");
    await page.choose("w");
    await page.shows("#value", "A 5.0 B 4.0");
  },

  async "other axes, rounded errors and close numbers show as what they are"(page) {
    const tensors = (dimNames, value) => [
      made("map", [2, 2], (at) => 1e9 + at / 4, { dimNames }, Float64Array),
      wide(value),
    ];
    await page.open(
      put("yx.fbb", tensors(["y", "x"], 2n ** 62n + 1n)),
      put("xy.fbb", tensors(["x", "y"], 0n)),
    );
    await page.choose("map");
    await page.shows("#difference", "The stored numbers are equal · axes [y, x] → [x, y]");
    await page.shows("#legends dd", "1.00000000075e9");
    await page.choose("wide");
    await page.shows("[data-layer=error] td", "≈-46");
    await page.click("[aria-label=Download]");
    await page.tab.select("#scope", "one");
    await page.tab.select("#side", "1");
    await page.click("#save");
    await page.shows("#saving", "xy-wide.safetensors");
  },

  async "names that collide are told apart"(page) {
    await page.open(
      put(
        "x.fb",
        ["x", "x #2", "x"].map((name) => made(name, [1], () => 1)),
        "flatbuffer",
      ),
    );
    assert.deepEqual(await page.texts("#tree b"), ["x", "x #2", "x #2 #2"]);
  },

  async "a comparison that is stopped or fails says so"(page) {
    const path = put("copy.fbb", readFileSync(a));
    await page.open(a);
    put("copy.safetensors", [weight], "safetensors");
    // The header lies in the first bytes, so the file opens.
    slow.stalls = (request) => /^bytes=[1-9]/.test(request.headers.range);
    await page.add("Compare", `${slow.url}/copy.safetensors`);
    await page.shows("#verdict", "Comparing: 0 of 1");
    await page.click("Stop");
    await page.shows("[data-tone=unsure]", "Stopped. Not compared: 1 tensor");
    slow.stalls = undefined;
    rmSync(join(folder, "copy.safetensors"));
    await page.click("Compare again");
    await page.shows("[data-tone=unsure]", "Failed: copy.safetensors");
    await page.add(".input + .input button", path);
    await page.shows("[data-tone=same]", "The same: 5 tensors");
  },
};
