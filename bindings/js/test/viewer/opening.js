import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { encode, Tensor } from "tensorwire";
import { hugeCheckpoint, sparseCheckpoint } from "../browsers.js";
import { command, ROOT, serve } from "../support.js";
import { folder, made, put, web } from "./page.js";

const sample = (name) => join(ROOT, "samples", name);
const one = (value) => [made("w", [3], () => value)];
const cube = put("cube.fbb", [
  made("cube", [3, 40, 50], (at) => at),
  made("step", [3], (at) => at + 7),
]);
command("convert", cube, "-o", join(folder, "cube.zarr"));
mkdirSync(join(folder, "shards"));
command("convert", cube, "-o", join(folder, "shards/model.safetensors"), "--max-shard-size", "1KB");
hugeCheckpoint(join(folder, "huge.safetensors"));
const slow = await serve(folder);

export default {
  async "the first screen says what it opens, and has samples"(page) {
    await page.start();
    await page.shows("#welcome", "Zarr");
    await page.click("compare two");
    await page.shows("#verdict", "2 changed, 1 removed");
    await page.tab.select("#order", "name");
    await page.shows("[role=treeitem]", "layers2 of 66 tensors296K · 1.1 MiB");
  },

  async "it opens every sample, and what peers have written"(page) {
    const fixtures = ["litert.tflite", "executorch.ptd", "pyarrow-zstd.arrows", "pillow.png"].map(
      (name) => join(ROOT, "tests/fixtures", name),
    );
    const samples = readdirSync(sample(""))
      .filter((name) => !name.endsWith(".fbs"))
      .map(sample);
    await page.open(cube);
    for (const path of [...samples, ...fixtures]) {
      await page.add(".input button", path);
      await page.shows(".input", path.split("/").at(-1));
      await page.tab.focus("#tree");
      for (const key of ["End", "Enter"]) await page.keyboard.press(key);
      await page.shows("#value", "=");
    }
  },

  async "HDF5 opens from a URL, and a PNG is an image"(page) {
    const values = put("weather.nc", readFileSync(sample("weather.nc")));
    command("convert", values, "-o", join(folder, "weather.zarr"));
    await page.start(`#a=${web.url}/weather.nc&b=${web.url}/weather.zarr`);
    await page.shows("#verdict", "The same");
    await page.choose("t");
    await page.click("Apply its scale");
    await page.shows("#facts", "f64");
    const green = made("green", [20, 20, 3], (at) => (at % 3 === 1 ? 200 : 0), {}, Uint8Array);
    await page.open(put("green.png", [green], "png"));
    await page.shows("#value", "[0, 200, 0]");
    await page.settle();
    assert.deepEqual(await page.pixel(820, 400), [0, 200, 0]);
  },

  async "shards, and a message and its schema, open together"(page) {
    await page.open(
      ...readdirSync(join(folder, "shards")).map((name) => join(folder, "shards", name)),
    );
    await page.choose("step");
    await page.shows("#value", "[0] = 7");
    const schema = "table Reading { levels: [short]; } root_type Reading;";
    const levels = new Tensor(new Int16Array([-7, 3]), [2], { name: "levels" });
    for (const sizePrefixed of [false, true]) {
      await page.open(
        put("reading.fbs", schema),
        put("reading.bin", encode([levels], "flatbuffer-message", { schema, sizePrefixed })),
      );
      await page.shows("#value", "[0] = -7");
    }
  },

  async "a chosen folder opens as one input"(page, { skip, isChromium }) {
    if (!isChromium) return skip("only Chromium lets a test choose a folder");
    await page.start();
    await (await page.tab.waitForSelector("[webkitdirectory]")).uploadFile(
      join(folder, "cube.zarr"),
    );
    await page.shows("#overview", "zarr · f32");
  },

  async "folders are dragged in, and a drop on the right compares"(page, { skip, isChromium }) {
    if (!isChromium) return skip("only Chromium lets a test drag from the desktop");
    const session = await page.tab.createCDPSession();
    await page.start();
    for (const [x, name] of [
      [300, "cube.zarr"],
      [1000, "shards"],
    ]) {
      const data = { items: [], files: [join(folder, name)], dragOperationsMask: 1 };
      for (const type of ["dragEnter", "dragOver", "drop"])
        await session.send("Input.dispatchDragEvent", { type, x, y: 300, data });
      await page.shows(".input", name);
    }
    await page.shows("#verdict", "The same: 2 tensors");
  },

  async "quantized tensors show, and one of 2 GiB spares the rest"(page) {
    await page.open(sample("model-q4.gguf"));
    await page.choose("weight");
    await page.shows("#facts", "Q4_0");
    await page.shows("#value", "[0, 0] = 1.0803223");
    await page.open(
      sparseCheckpoint(join(folder, "wide.safetensors"), { wide: [2 ** 19, 1024], last: [4] }),
    );
    await page.choose("wide");
    await page.shows(".refusal", "2 GiB");
    await page.choose("last");
    await page.shows(".table", "4.0");
  },

  async "a file can be chosen again, and a bad one takes nothing away"(page) {
    await page.open(put("again.fbb", one(1)));
    await page.shows("#value", "= 1.0");
    await page.add(".input button", put("again.fbb", one(2)));
    await page.shows("#value", "= 2.0");
    await page.add("Compare", put("cut.fbb", readFileSync(cube).subarray(0, 99)));
    await page.shows("#notice", "cut.fbb");
    await page.shows("#value", "= 2.0");
    await page.add(
      ".input button",
      put("bytes.unknown", encode(one(5), "compact", { onWarning() {} })),
    );
    await page.shows("#notice", "Read it as");
    await page.tab.select("#notice select", "compact");
    await page.click("Apply");
    await page.shows("#value", "= 5.0");
  },

  async "a file that has gone is told in our words"(page) {
    const path = put("gone.fbb", [
      made("first", [9999], () => 1),
      made("second", [99999], () => 2),
    ]);
    await page.open(path);
    rmSync(path);
    await page.choose("second");
    await page.shows(".refusal", "gone.fbb has changed or is gone");
  },

  async "Stop ends an opening, and a stalled request blocks no other"(page) {
    put("stalls.fbb", [made("w", [300, 300], () => 1), made("x", [300, 300], () => 2)]);
    await page.open(cube);
    slow.stalls = () => true;
    await page.add(".input button", `${slow.url}/stalls.fbb`);
    await page.click("Stop");
    await page.tab.waitForSelector("#notice", { hidden: true });
    await page.shows(".input", "cube.fbb");
    slow.stalls = undefined;
    await page.add(".input button", `${slow.url}/stalls.fbb?again`);
    await page.shows(".input", "stalls.fbb");
    slow.stalls = () => true;
    await page.click("[role=treeitem]");
    await page.shows(".status", "Reading");
    // The old file's question is still out when a file with the same name for a tensor takes its place.
    await page.add(".input button", put("new.fbb", one(9)));
    await page.shows("#value", "[0] = 9.0");
  },

  async "a URL stays in the address, and only what is asked for is downloaded"(page) {
    await page.open(cube);
    web.bytes = 0;
    await page.add(".input button", `${web.url}/huge.safetensors`);
    await page.shows("#overview", "6.0 GiB");
    assert.ok(web.bytes < 1 << 20);
    await page.choose("layer.5");
    await page.goTo("200000, 3");
    await page.shows("#part", "Read all 1.0 GiB · Only [199680:200704, 0:1024]");
    assert.ok(web.bytes < 30 << 20, `${web.bytes}`);
    await page.choose("last");
    await page.start(await page.tab.evaluate(() => location.hash));
    await page.shows(".table", "4.0");
  },

  async "Zarr opens from a URL, and a file that changes there is refused"(page) {
    await page.start(`#a=${web.url}/cube.zarr/&tensor=cube`);
    await page.shows("#legends", "max5999");
    const path = put("moves.fbb", [...one(1), made("x", [2], () => 1)]);
    await page.start(`#a=${web.url}/moves.fbb`);
    await page.shows("#overview", "moves.fbb");
    utimesSync(path, 1, 1);
    await page.choose("w");
    await page.shows(".refusal", "has changed");
  },

  async "a search matches whole numbers in names, and names stay text"(page) {
    const markup = "<img src=x>\u202e";
    await page.open(
      put(
        "names.fbb",
        ["layer.3.w", "layer.13.w", "layer.2.w", markup].map((name) => made(name, [1], () => 0)),
      ),
    );
    assert.deepEqual(await page.texts("#tree b"), [
      "<img src=x>\\u{202e}",
      "layer",
      "2.w",
      "3.w",
      "13.w",
    ]);
    await page.fill("#search", "layer 3");
    await page.settle();
    assert.deepEqual(await page.texts("#tree b"), ["layer.3.w"]);
  },
};
