// Times the viewer against its targets, as a user meets them.
// usage: node benches/viewer.js [chromium|firefox-esr] [--download]
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { hugeCheckpoint, launch, sparseCheckpoint, startViewer } from "../test/browsers.js";

const ROUNDS = 5;
const folder = mkdtempSync(join(tmpdir(), "tensorwire-"));
const name = process.argv.includes("firefox-esr") ? "firefox-esr" : "chromium";
const [viewer, browser] = [await startViewer(), await launch(name, join(folder, "saved"))];
const page = await browser.newPage();

/** The milliseconds from the choice of a file to the frame that has this element. */
async function opening(path, selector) {
  await page.goto(viewer.address);
  // A user takes at least this long to choose.
  await setTimeout(500);
  await page.evaluate((selector) => {
    globalThis.time = new Promise((resolve) => {
      const look = (start) =>
        document.querySelector(selector)
          ? resolve(performance.now() - start)
          : requestAnimationFrame(() => look(start));
      addEventListener("change", () => look(performance.now()), true);
    });
  }, selector);
  await (await page.$("input[type=file]")).uploadFile(path);
  return page.evaluate(() => globalThis.time);
}

/** The longest that the page was too busy to run a timer, during a drag. */
async function panning() {
  await page.mouse.move(800, 400);
  await page.mouse.wheel({ deltaY: -150 });
  await page.evaluate(() => {
    let last = performance.now();
    globalThis.longest = 0;
    clearInterval(globalThis.timer);
    globalThis.timer = setInterval(() => {
      [globalThis.longest, last] = [
        Math.max(globalThis.longest, performance.now() - last),
        performance.now(),
      ];
    });
  });
  await page.mouse.down();
  for (const y of [200, 600, 400]) await page.mouse.move(700, y, { steps: 20 });
  await page.mouse.up();
  return page.evaluate(() => globalThis.longest);
}

async function report(what, target, measure) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) times.push(Math.round(await measure()));
  times.sort((a, b) => a - b);
  console.log(
    `${what}: median ${times[ROUNDS >> 1]} ms, longest ${times.at(-1)} ms, target ${target} ms`,
  );
}

try {
  const huge = hugeCheckpoint(join(folder, "huge.safetensors"));
  const experts = Array.from({ length: 30_000 }, (_, at) => [
    `layers.${at % 60}.experts.${Math.floor(at / 60)}.weight`,
    [8, 8],
  ]);
  const many = sparseCheckpoint(join(folder, "many.safetensors"), Object.fromEntries(experts));
  const values = new Float32Array(4096 * 3200).map(() => Math.random() + Math.random() - 1);
  const weight = sparseCheckpoint(
    join(folder, "weight.safetensors"),
    { weight: [4096, 3200] },
    values,
  );
  await report("listing 6 GiB", 1000, () => opening(huge, "[role=treeitem]"));
  await report("listing 30,000 tensors", 1000, () => opening(many, "[role=treeitem]"));
  await report("showing 50 MiB whole", 1000, () => opening(weight, "canvas[data-ready=true]"));
  await report("the longest block while panning", 50, panning);
  if (process.argv.includes("--download")) {
    const shape = [3 << 16, 1024];
    await opening(
      sparseCheckpoint(join(folder, "large.safetensors"), { a: shape, b: shape, c: shape }),
      "#overview",
    );
    await page.click("[aria-label=Download]");
    const start = performance.now();
    await page.click("#save");
    await page.waitForSelector("#saving a, #saving .refusal", { timeout: 300_000 });
    console.log(await page.$eval("#saving", (own) => own.textContent));
    const size = () =>
      statSync(join(folder, "saved/large.safetensors"), { throwIfNoEntry: false })?.size ?? 0;
    while (
      (await page.$("#saving a")) &&
      size() < 2.25 * 2 ** 30 &&
      performance.now() - start < 120_000
    )
      await setTimeout(200);
    console.log(`downloading: ${size()} bytes in ${Math.round(performance.now() - start)} ms`);
  }
} finally {
  await browser.close();
  viewer.stop();
  rmSync(folder, { recursive: true });
}
