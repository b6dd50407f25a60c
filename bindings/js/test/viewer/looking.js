import assert from "node:assert/strict";
import { Tensor } from "tensorwire";
import { made, NAN_COLOR, put } from "./page.js";

const odd = {
  [700 * 1500 + 1234]: Number.NaN,
  [1900 * 1500 + 7]: Number.NaN,
  [300 * 1500 + 55]: 1e9,
  [1000 * 1500]: -Infinity,
};
const plane = put("plane.fbb", [made("plane", [2000, 1500], (at) => odd[at] ?? Math.sin(at))]);
const lone = put("lone.fbb", [
  made("lone", [2000, 1500], (at) => (at === 700 * 1500 + 1234 ? Number.NaN : Math.sin(at))),
]);
/** Each pixel's color spells its own row and column. */
const spelled = (at, [row, column] = [Math.floor(at / 3000), Math.floor(at / 3) % 1000]) =>
  [row % 256, column % 256, (row >> 8) * 16 + (column >> 8)][at % 3];
const photo = put("photo.fbb", [made("photo", [900, 1000, 3], spelled, {}, Uint8Array)]);
const kinds = put("kinds.fbb", [
  made("white", [1, 3, 20, 20], () => 1),
  made("clear", [20, 20, 4], (at) => [255, 0, 0, at < 800 ? 255 : 0][at % 4], {}, Uint8Array),
  made("signal", [100000], (at) => (at === 77777 ? Number.NaN : at)),
  made("kernels", [32, 16, 3, 3], (at) => at / 3000, { dimNames: ["out", "in", "h", "w"] }),
  new Tensor(["  two  spaces ", `${"long ".repeat(60)}end`], [2], { name: "words" }),
  new Tensor(new BigInt64Array([2n ** 62n + 1n]), [], { name: "big" }),
  made("empty", [0, 2], () => 0),
]);

export default {
  async "the pixel under the pointer is the element that is reported, also after a zoom and a drag"(
    page,
  ) {
    await page.open(photo);
    await page.shows("#value", "[0, 0, :] = [0, 0, 0]");
    const check = async () => {
      for (const [x, y] of [
        [700, 300],
        [701, 301],
        [903, 555],
      ]) {
        const [[row, column], [red, green, blue]] = [
          await page.point(x, y),
          await page.pixel(x, y),
        ];
        assert.deepEqual([row, column], [(blue >> 4) * 256 + red, (blue % 16) * 256 + green]);
      }
    };
    await check();
    await page.mouse.move(800, 400);
    for (const _ of [1, 2]) await page.mouse.wheel({ deltaY: -600 });
    await check();
    const held = await page.point(800, 400);
    await page.mouse.down();
    await page.mouse.move(650, 330, { steps: 5 });
    await page.mouse.up();
    await page.point(651, 331);
    assert.deepEqual(await page.point(650, 330), held);
    await check();
  },

  async "a glance keeps each NaN and outlier, and the scale says what it clips"(page) {
    await page.open(plane);
    await page.shows("#legends", "clips 1 value");
    const [first, last] = await page.find(NAN_COLOR);
    assert.deepEqual(
      [await page.point(...first), await page.point(...last)],
      [
        [700, 1234],
        [1900, 7],
      ],
    );
    assert.deepEqual(await page.point(...(await page.middleOf([168, 34, 24, 255]))), [300, 55]);
    assert.deepEqual(await page.point(...(await page.middleOf([0, 255, 102, 255]))), [1000, 0]);
    for (const [label, text] of [
      ["next NaN", "[700, 1234] = NaN"],
      ["next NaN", "[1900, 7]"],
      ["next NaN", "[700, 1234]"],
      ["max", "[300, 55] = 1000000000.0"],
    ]) {
      await page.click(`[aria-label="Go to the ${label}"]`);
      await page.shows("#value", text);
    }
    await page.click("clips");
    await page.shows(".colors", "-1e9");
  },

  async "zoomed in, ticks and numbers show, and a rounded one says so"(page) {
    await page.open(kinds);
    await page.choose("kernels");
    await page.tab.evaluate(() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      globalThis.drawn = new Set();
      CanvasRenderingContext2D.prototype.fillText = function (...all) {
        globalThis.drawn.add(all[0]);
        fillText.apply(this, all);
      };
    });
    await page.goTo("20, 8, 0, 1");
    await page.shows("#value", "[20, 8, 0, 1] = 0.98433334");
    await page.goTo("20, 8, 0, 0");
    const drawn = await page.tab.evaluate(() => [...globalThis.drawn]);
    for (const text of ["20", "8", "≈0.98433", "0.984"])
      assert.ok(drawn.includes(text), `${text} among ${drawn}`);
    await page.shows("#legends", "mean≈");
  },

  async "each kind of tensor has its own view"(page) {
    await page.open(kinds);
    await page.choose("white");
    await page.shows("[aria-pressed=true]", "Image");
    assert.ok(await page.find([255, 255, 255, 255]));
    assert.deepEqual(await page.pixel(820, 400), [255, 255, 255]);
    await page.choose("clear");
    assert.deepEqual(await page.pixel(820, 250), [255, 0, 0]);
    assert.ok((await page.pixel(820, 600))[1] > 200);
    await page.click("[aria-label='Swap the axes']");
    await page.settle();
    assert.deepEqual(await page.pixel(700, 600), [255, 0, 0]);
    await page.choose("signal");
    await page.shows("[aria-pressed=true]", "Line");
    assert.deepEqual(await page.point(...(await page.middleOf(NAN_COLOR))), [77777]);
    await page.choose("words");
    // biome-ignore-start lint/performance/useDomNodeTextContent: it is the rendered text that must keep its spaces.
    assert.deepEqual(await page.tab.$$eval("td", (all) => all.map(({ innerText }) => innerText)), [
      '"  two  spaces "',
      `"${"long ".repeat(60)}end"`,
    ]);
    // biome-ignore-end lint/performance/useDomNodeTextContent: see above.
    await page.choose("big");
    await page.shows("#value", "4611686018427387905");
    await page.choose("empty");
    await page.shows("#tensor", "no elements");
  },

  async "it works by keyboard alone"(page) {
    await page.open(kinds);
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const tabTo = async (selector) => {
      for (let count = 0; !(await page.tab.$(`${selector}:focus`)); count++) {
        assert.ok(count < 30, selector);
        await press("Tab");
      }
    };
    await tabTo("#tree");
    await press("ArrowDown", "ArrowDown", "ArrowDown");
    await page.shows("#value", "[0, 0, 0, 0] = 0.0");
    await tabTo("[type=range]");
    await press("End");
    await tabTo("canvas");
    await press("+", "ArrowRight", "PageDown", "ArrowDown");
    await page.shows("#value", "[21, 1, 2, 0] = 1.013");
  },

  async "at 360 px a tap chooses, fingers zoom, and no mark or value is lost"(
    page,
    { isChromium },
  ) {
    await page.tab.setViewport({ width: 360, height: 640, hasTouch: isChromium });
    await page.open(lone);
    await page.shows("#value", "[0, 0]");
    await page.settle();
    const [x, y] = await page.middleOf(NAN_COLOR);
    const { touchscreen } = page.tab;
    await touchscreen.tap(x, y);
    await page.shows("#value", "[700, 1234] = NaN");
    assert.ok((await page.box("#value")).bottom <= 640);
    assert.equal(await page.tab.evaluate(() => document.documentElement.scrollWidth), 360);
    const fingers = [
      await touchscreen.touchStart(180, 290),
      await touchscreen.touchStart(180, 310),
    ];
    for (const gap of [30, 60, 90])
      for (const [nth, finger] of fingers.entries())
        await finger.move(180, 300 + (nth ? gap : -gap));
    for (const finger of fingers) await finger.end();
    await page.settle();
    assert.equal(await page.find(NAN_COLOR), null);
    await page.click("Fit");
    await page.settle();
    assert.deepEqual(await page.middleOf(NAN_COLOR), [x, y]);
    await page.click("[aria-label='Back to the list']");
    assert.equal((await page.box("#tree")).right > 300, true);
  },

  async "dark mode has its own colors"(page, { skip, isChromium }) {
    if (!isChromium) return skip("only Chromium lets a test change the theme");
    await page.open(plane);
    await page.tab.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
    await page.shows("#legends", "clips");
    await page.settle();
    assert.deepEqual(await page.point(...(await page.middleOf([255, 208, 168, 255]))), [300, 55]);
    assert.equal(
      await page.tab.evaluate(() => getComputedStyle(document.body).backgroundColor),
      "rgb(22, 24, 29)",
    );
  },

  async "nothing moves as results arrive"(page) {
    await page.open(
      put("two.fbb", [made("a", [900, 900], (at) => odd[at] ?? at), made("b", [1], () => 0)]),
    );
    await page.tab.evaluate(() => {
      const places = () =>
        JSON.stringify(
          ["#views", "#cursor", "#legends", "#tree"].map((own) =>
            document.querySelector(own)?.getBoundingClientRect(),
          ),
        );
      globalThis.seen = new Set();
      new MutationObserver(
        () => document.querySelector("#views") && globalThis.seen.add(places()),
      ).observe(document.body, { subtree: true, childList: true });
    });
    await page.choose("a");
    await page.shows("#legends", "clips");
    assert.equal(await page.tab.evaluate(() => globalThis.seen.size), 1);
  },
};
