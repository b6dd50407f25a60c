// The viewer in real browsers. `viewer/` has what a user does there.
import assert from "node:assert/strict";
import test from "node:test";
import { browser } from "./support.js";
import comparing from "./viewer/comparing.js";
import downloading from "./viewer/downloading.js";
import looking from "./viewer/looking.js";
import opening from "./viewer/opening.js";
import { downloads, Page } from "./viewer/page.js";

const names = process.env.BROWSERS?.split(",") ?? ["chromium", "firefox-esr"];
const browsers = await Promise.all(names.map((name) => browser(name, downloads)));

for (const [nth, name] of names.entries()) {
  for (const [title, steps] of Object.entries({
    ...opening,
    ...looking,
    ...comparing,
    ...downloading,
  })) {
    test(`${name}: ${title}`, async (context) => {
      const page = new Page(await browsers[nth].newPage());
      try {
        await steps(page, { isChromium: name === "chromium", skip: (why) => context.skip(why) });
        assert.deepEqual(page.faults, []);
      } finally {
        await page.tab.close();
      }
    });
  }
}
