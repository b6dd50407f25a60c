// The packed package, in a project of its own.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { build, createServer } from "vite";
import { browser, PACKAGE, ROOT, serve, temporaryFolder } from "./support.js";

const project = temporaryFolder();
const run = (program, ...words) => execFileSync(program, words, { cwd: project, encoding: "utf8" });
const write = (name, text) => writeFileSync(join(project, name), text);

write("package.json", '{ "type": "module" }');
const packed = run("npm", "pack", "--silent", "--ignore-scripts", PACKAGE).trim();
run("npm", "install", "--silent", "--offline", "--no-audit", `./${packed}`);
cpSync(join(ROOT, "samples"), join(project, "samples"), { recursive: true });
for (const peer of ["apache-arrow", "onnxruntime-web"]) {
  symlinkSync(join(PACKAGE, "node_modules", peer), join(project, "node_modules", peer));
}

test("the manual's programs run in Node", () => {
  const pages = ["README.md", "docs/javascript.md"].map((page) =>
    readFileSync(join(ROOT, page), "utf8"),
  );
  const blocks = [...pages.join("\n").matchAll(/^```js\n(.*?)^```/gms)];
  assert.ok(blocks.length >= 3);
  for (const [, source] of blocks) {
    write("example.js", source);
    assert.notEqual(run("node", "example.js"), "");
  }
});

test("the types take right programs, and refuse wrong ones", () => {
  write(
    "typed.ts",
    `import * as ort from "onnxruntime-web";
    import { decode, encode, Tensor } from "tensorwire";
    const [tensor]: Tensor[] = decode(encode(new Tensor(new Float32Array(1)), "npy", { cast: "f16" }));
    const given: ort.Tensor = tensor.toOnnx(ort.Tensor);
    const floats: Float32Array = new Tensor(new Float32Array(1)).data;
    const longs: BigInt64Array = new Tensor([1], [1], { dtype: "i64" }).data;
    const words: readonly string[] = tensor.dtype === "string" ? tensor.data : [];
    // @ts-expect-error
    const unchecked: Float32Array = tensor.data;
    // @ts-expect-error
    encode(tensor, "npy", { maxRank: true });
    // @ts-expect-error
    encode(tensor, "npy", { dropDimnames: true });
    // @ts-expect-error
    encode(tensor, "npy", { cast: "f17" });`,
  );
  const options = [
    "--strict",
    "--noEmit",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--target",
    "es2022",
  ];
  assert.equal(run(join(PACKAGE, "node_modules/.bin/tsc"), ...options, "typed.ts"), "");
});

test("it works in Chromium with no bundler, and with Vite", async () => {
  const script = `<script type="module">
    import { encode, open, Tensor } from "tensorwire";
    const bytes = encode(new Tensor(new Int8Array([1, 2, 3, 4]), [2, 2], { name: "x" }), "parquet");
    document.title = "is " + await (await open(new File([bytes], "x.parquet"))).load("x", { slice: 1 });
  </script>`;
  const imports = { tensorwire: "./node_modules/tensorwire/dist/src/index.js" };
  write("plain.html", `<script type="importmap">${JSON.stringify({ imports })}</script>${script}`);
  write("index.html", script);
  const settings = { root: project, base: "./", logLevel: "error", server: { host: "127.0.0.1" } };
  await build(settings);
  const [web, vite] = [await serve(project), await (await createServer(settings)).listen()];
  try {
    const page = await (await browser()).newPage();
    for (const url of [
      `${web.url}/plain.html`,
      `${web.url}/dist/index.html`,
      vite.resolvedUrls.local[0],
    ]) {
      await page.goto(url);
      await page.waitForFunction(() => document.title.startsWith("is "));
      assert.equal(await page.title(), "is [3, 4]", url);
    }
  } finally {
    await vite.close();
  }
});
