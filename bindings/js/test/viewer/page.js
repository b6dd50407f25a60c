// A page of the viewer, as a user handles it.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { inflateSync } from "node:zlib";
import { encode, Tensor } from "tensorwire";
import { startViewer } from "../browsers.js";
import { serve, temporaryFolder } from "../support.js";

export const [folder, downloads] = [temporaryFolder(), temporaryFolder()];
export const [web, viewer] = [await serve(folder), await startViewer()];
after(viewer.stop);

export const NAN_COLOR = [255, 0, 255, 255];

export function put(name, content, format = "flatbuffer-bundle") {
  mkdirSync(dirname(join(folder, name)), { recursive: true });
  writeFileSync(
    join(folder, name),
    Array.isArray(content) ? encode(content, format, { onWarning() {} }) : content,
  );
  return join(folder, name);
}

/** A tensor whose elements are a function of their position. */
export function made(name, shape, value, labels = {}, array = Float32Array) {
  const data = new array(shape.reduce((all, length) => all * length, 1)).map((_, at) => value(at));
  return new Tensor(data, shape, { name, ...labels });
}

export class Page {
  constructor(tab) {
    Object.assign(this, { tab, mouse: tab.mouse, keyboard: tab.keyboard, faults: [] });
    tab.setDefaultTimeout(Number(process.env.WAIT ?? 15_000));
    tab.on("pageerror", (error) => this.faults.push(error));
  }

  async start(hash = "") {
    await this.tab.goto("about:blank");
    await this.tab.goto(viewer.address + hash);
  }

  async upload(...paths) {
    await (await this.tab.waitForSelector("input[type=file]")).uploadFile(...paths);
  }

  async open(...paths) {
    await this.start();
    await this.upload(...paths);
    await this.tab.waitForSelector(paths.length === 2 ? "#tree, #notice .refusal" : "#tree");
  }

  /** Opens a file or a URL through the header, in the place of the first input or as the second. */
  async add(button, input) {
    await this.click(button);
    if (!input.startsWith("http")) return this.upload(input);
    await this.fill("[type=url]", input);
    await this.keyboard.press("Enter");
  }

  /** Takes a selector, or a text. */
  async click(what) {
    const selector = /^[#.[]/.test(what)
      ? what
      : `::-p-xpath(//*[self::button or self::summary][starts-with(., "${what}")])`;
    await (await this.tab.waitForSelector(selector, { visible: true })).click();
  }

  async fill(selector, text) {
    await (await this.tab.waitForSelector(selector)).evaluate((own) => own.select());
    await this.tab.focus(selector);
    await (text ? this.keyboard.type(text) : this.keyboard.press("Backspace"));
  }

  texts(selector) {
    return this.tab.$$eval(selector, (all) => all.map(({ textContent }) => textContent));
  }

  async shows(selector, text) {
    const has = (selector, text) =>
      [...document.querySelectorAll(selector)].some(({ textContent }) =>
        textContent.includes(text),
      );
    await this.tab.waitForFunction(has, {}, selector, text).catch(async () => {
      assert.fail(`${selector} lacks ${text}: ${await this.texts(`${selector}, .refusal`)}`);
    });
  }

  /** Waits until the worker has answered all. */
  async settle() {
    await this.tab.evaluate(
      () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
    );
    await this.tab.waitForFunction(() => !document.querySelector(".status.late"));
  }

  async choose(name) {
    await this.fill("#search", name);
    await this.click(`[role=treeitem][title=${JSON.stringify(name)}]`);
    await this.shows("#tensor h2", name);
    await this.settle();
  }

  async goTo(index) {
    await this.fill("#index", index);
    await this.keyboard.press("Enter");
    await this.settle();
  }

  /** The box on the page, from the first to the last pixel, of all that have a color in a layer's plot. */
  find(color, layer = "a") {
    const search = (canvas, color) => {
      const [{ data, width }, { left, top }] = [
        canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height),
        canvas.getBoundingClientRect(),
      ];
      const [pixels, [wanted]] = [data, new Uint8Array(color)].map(
        ({ buffer }) => new Uint32Array(buffer),
      );
      const ends = [pixels.indexOf(wanted), pixels.lastIndexOf(wanted)];
      return ends[0] < 0
        ? null
        : ends.map((at) => [left + (at % width), top + Math.floor(at / width)].map(Math.round));
    };
    return this.tab.$eval(`figure[data-layer=${layer}] canvas`, search, color);
  }

  async middleOf(color, layer) {
    const box = await this.find(color, layer);
    assert.ok(box, `no pixel is ${color}`);
    return [0, 1].map((axis) => Math.round((box[0][axis] + box[1][axis]) / 2));
  }

  /** The color that the screen has there. In a PNG of one pixel, no filter changes it. */
  async pixel(x, y) {
    const png = Buffer.from(
      await this.tab.screenshot({
        clip: { x, y, width: 1, height: 1 },
        captureBeyondViewport: false,
      }),
    );
    const parts = [...png.toString("latin1").matchAll(/IDAT/g)].map(({ index }) =>
      png.subarray(index + 4, index + 4 + png.readUInt32BE(index - 4)),
    );
    return [...inflateSync(Buffer.concat(parts)).subarray(1, 4)];
  }

  /** Points at a pixel, and gives the index that is reported. */
  async point(x, y) {
    await this.mouse.move(x, y);
    await this.settle();
    return JSON.parse((await this.texts("#value span"))[0].replace(":", "0"));
  }

  box(selector) {
    return this.tab.$eval(selector, (own) => own.getBoundingClientRect().toJSON());
  }
}
