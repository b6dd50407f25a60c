import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test, { after } from "node:test";
import { decode, encode, Tensor } from "tensorwire";
import { browser, counting, hugeCheckpoint, PACKAGE, serve, temporaryFolder } from "./support.js";

const folder = temporaryFolder();
const web = await serve(folder);
const server = spawn(process.execPath, [join(PACKAGE, "dist/viewer/serve.js"), "0"]);
after(() => server.kill());
const [address] = /http:\S+/.exec(await once(server.stdout, "data"));
const chromium = await browser();

const markup = '<img src=x onerror="document.title=1">';
const odd = [0.1, Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, -0, 5];
const tensors = [
  new Tensor(new Float32Array(odd), [2, 3], { name: "odd" }),
  new Tensor(counting(2400, Int32Array), [4, 1, 600], {
    name: "cube",
    dimNames: ["time", null, markup],
  }),
  new Tensor(counting(75, Uint8Array), [5, 5, 3], { name: "photo" }),
  new Tensor([markup], [], { name: `${markup}\u202e`, metadata: { [markup]: markup } }),
  new Tensor(new Float32Array(), [0, 2], { name: "empty" }),
  new Tensor(new BigInt64Array([2n ** 62n + 1n]), [1], { name: "big" }),
];

function put(name, bytes) {
  writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}

async function viewer(path, viewport) {
  const page = await chromium.newPage({ viewport });
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => assert.fail(error));
  page.on("request", (request) => {
    assert.ok(
      [address, web.url].some((start) => request.url().startsWith(start)) && !request.postData(),
    );
  });
  await page.goto(address);
  if (path) await page.setInputFiles("#open-0 [type=file]", path);
  return Object.assign(page, {
    shows: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor(),
    choose: (hasText) => page.locator("#tensors button", { hasText }).click(),
    pixel: (x, y) =>
      page.evaluate(
        ([x, y]) => [
          ...document.querySelector("#plane").getContext("2d").getImageData(x, y, 1, 1).data,
        ],
        [x, y],
      ),
  });
}

const first = put("a.fbb", encode(tensors, "flatbuffer-bundle"));

test("it shows statistics, marks and exact values, by pointer and by keyboard", async () => {
  const page = await viewer(first);
  await page.shows("#value", "[0, 0] = 0.1");
  await page.shows("#stats", "NaN1infinite2zeros1");
  const marks = [await page.pixel(1, 0), await page.pixel(2, 0), await page.pixel(0, 1)];
  assert.deepEqual(marks, [
    [255, 0, 255, 255],
    [0, 224, 0, 255],
    [0, 224, 224, 255],
  ]);
  await page.hover("#plane", { position: { x: 72, y: 72 } });
  await page.shows("#value", "[1, 1] = -0.0");

  await page.focus("#search");
  for (const key of ["Tab", "Tab", "ArrowDown"]) await page.keyboard.press(key);
  await page.shows("#value", "[0, 0, 0] = 0");
  await page.getByRole("slider", { name: "time" }).press("End");
  await page.getByRole("slider", { name: "<img" }).press("End");
  await page.press("#plane", "ArrowRight");
  await page.shows("#value", "[3, 0, 89] = 1889");
  await page.selectOption("#across", "0");
  await page.shows("#value", "[1, 0, 88] = 688");

  await page.choose("photo");
  await page.shows("#value", "[0, 0, :] = [0, 1, 2]");
  assert.deepEqual(await page.pixel(1, 1), [18, 19, 20, 255]);
  await page.choose("big");
  await page.shows("#value", "[0] = 4611686018427387905");
  await page.choose("empty");
  await page.shows("#summary", "0 elements");
  assert.equal(await page.textContent("#error"), "");
});

test("names stay text, in a narrow window too", async () => {
  const page = await viewer(first, { width: 340, height: 700 });
  await page.fill("#search", "IMG");
  assert.equal(await page.locator("#tensors li").count(), 1);
  await page.choose("img");
  await page.shows("#value", "<img");
  assert.equal(await page.textContent("#name"), `${markup}\\u{202e}`);
  assert.equal(await page.locator("img").count(), 0);
  await page.fill("#search", "");
  await page.choose("cube");
  await page.shows("#value", "[0, 0, 0]");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 340);
});

test("a message or a log opens together with its schema", async () => {
  const schema = "table Reading { levels: [short]; } root_type Reading;";
  const levels = new Tensor(new Int16Array([-7, 3]), [2], { name: "levels" });
  for (const sizePrefixed of [false, true]) {
    const message = encode([levels], "flatbuffer-message", { schema, sizePrefixed });
    const page = await viewer([put("reading.fbs", schema), put("reading.bin", message)]);
    await page.shows("#value", "[0] = -7");
  }
});

test("two dropped files show which tensors differ, and where", async () => {
  const changed = structuredClone(tensors);
  changed[1].data[2399] = -1;
  changed[5].name = "other";
  const files = [tensors, changed].map((all) => [...encode(all, "flatbuffer-bundle")]);
  const page = await viewer();
  await page.evaluate((files) => {
    const dataTransfer = new DataTransfer();
    for (const bytes of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], "x.fbb"));
    dispatchEvent(new DragEvent("drop", { dataTransfer }));
  }, files);
  await page.shows("#status", "3 differ");
  await page.getByLabel("Only those").check();
  assert.deepEqual(await page.locator("#tensors span").allTextContents(), [
    "≠ cube",
    "≠ big",
    "≠ other",
  ]);
  await page.choose("cube");
  await page.shows("#value", "[3, 0, 599] = 2399, and in the other file -1");
  assert.deepEqual(await page.pixel(511, 0), [255, 208, 0, 255]);
});

test("a selection is converted and downloaded, or refused", async () => {
  const page = await viewer(first);
  await page.getByLabel("Select cube").check();
  await page.selectOption("#format", "npy");
  await page.click("#download");
  await page.shows("#error", "dimension names");
  await page.selectOption("#format", "parquet");
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
  assert.equal(download.suggestedFilename(), "tensors.parquet");
  assert.deepEqual(decode(readFileSync(await download.path())), [tensors[1]]);
});

test("6 GiB open from a file and from another origin, and a damaged file leaves the page working", async () => {
  const page = await viewer(put("cut.fbb", readFileSync(first).subarray(0, 99)));
  await page.shows("#error", "cut.fbb");
  await page.setInputFiles("#open-0 [type=file]", hugeCheckpoint(join(folder, "huge.safetensors")));
  for (const next of ["url", "end"]) {
    await page.shows("#value", "[0, 0] = 0");
    await page.choose("last");
    await page.shows("#stats", "max4");
    if (next === "url")
      await page.locator("#open-0 [type=url]").fill(`${web.url}/huge.safetensors`);
    if (next === "url") await page.keyboard.press("Enter");
  }
  assert.ok(web.bytes > 0 && web.bytes < 2 ** 30);
});
