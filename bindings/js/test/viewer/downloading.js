import assert from "node:assert/strict";
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { decode } from "tensorwire";
import { ROOT } from "../support.js";
import { downloads, made, put } from "./page.js";

const cube = made("cube", [2, 3], (at) => at, { dimNames: ["y", "x"] });
const large = made("large", [9 << 20], (at) => at % 1000);
const model = put("my model.fbb", [cube, large]);

async function saved(name) {
  const path = join(downloads, name);
  for (let tries = 0; tries < 300 && !statSync(path, { throwIfNoEntry: false })?.size; tries++)
    await setTimeout(50);
  const tensors = decode(readFileSync(path));
  rmSync(path);
  return tensors;
}

export default {
  async "a refusal's remedy is a control, a file is named for its input, and old warnings go"(
    page,
  ) {
    await page.open(model);
    await page.choose("cube");
    await page.click("[aria-label=Download]");
    await page.tab.select("#scope", "one");
    await page.tab.select("#format", "npy");
    await page.click("#save");
    await page.shows("#saving", "dimension names");
    assert.doesNotMatch((await page.texts("#saving"))[0], /dropDimNames|\{/);
    await page.click("Leave out the axis names");
    await page.shows("#saving", "names are left out");
    assert.deepEqual((await saved("my model-cube.npy"))[0].data, cube.data);
    await page.tab.select("#scope", "all");
    await page.click("#save");
    await page.click("Use arrow-tensor");
    await page.shows("#saving", "is ready");
    assert.doesNotMatch((await page.texts("#saving"))[0], /left out/);
    assert.deepEqual(await saved("my model.tensor"), [cube, large]);
  },

  async "a download that the browser has no room for is told"(page, { skip, isChromium }) {
    if (!isChromium) return skip("only Chromium lets a test into a worker");
    await page.open(put("one.fbb", [cube]));
    await page.click("[aria-label=Download]");
    await page.click("#save");
    await saved("one.safetensors");
    // This is how Chromium fails past 2 GiB in a private window. The benchmark downloads that much.
    const fill = () => {
      Blob.prototype.arrayBuffer = () => Promise.reject(new DOMException("", "NotReadableError"));
    };
    await Promise.all(page.tab.workers().map((worker) => worker.evaluate(fill)));
    await page.click("#save");
    await page.shows("#saving", "this browser has no room");
  },

  async "quantized tensors are neither left out nor dequantized unasked"(page) {
    await page.open(join(ROOT, "samples/model-q4.gguf"));
    await page.click("[aria-label=Download]");
    await page.click("#save");
    await page.click("Dequantize");
    assert.ok(
      (await saved("model-q4.safetensors")).some(
        ({ name, dtype }) => name === "weight" && dtype === "f32",
      ),
    );
  },
};
