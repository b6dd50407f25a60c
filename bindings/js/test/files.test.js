import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { decode, encode, open, Tensor } from "tensorwire";
import { hugeCheckpoint } from "./browsers.js";
import { command, counting, serve, temporaryFolder } from "./support.js";

const folder = temporaryFolder();
const web = await serve(folder);
const quiet = { onWarning() {} };
const large = new Tensor(counting(4 << 20), [4096, 1024], { name: "large" });
const small = new Tensor(counting(4096, Int16Array), [4096], { name: "small" });

function put(name, bytes) {
  writeFileSync(join(folder, name), bytes);
  return `${web.url}/${encodeURIComponent(name)}`;
}

test("a slice reads only its part of a URL", async () => {
  for (const format of [
    "safetensors",
    "flatbuffer-bundle",
    "arrow-file",
    "arrow-tensor",
    "parquet",
  ]) {
    const batches = ["parquet", "arrow-file"].includes(format) ? { batchBytes: "1MiB" } : {};
    const url = put(`a ${format} #1`, encode([large, small], format, batches));
    web.bytes = 0;
    const file = await open(url, { format });
    assert.deepEqual(
      await file.load("large", { slice: "3000:3010" }),
      large.change({ slice: "3000:3010" }),
      format,
    );
    assert.ok(web.bytes < 3 << 20, `${format} took ${web.bytes} bytes`);
    web.urls.length = 0;
    const [whole, column] = await Promise.all([file.load(0), file.load(0, { slice: ":, 5" })]);
    assert.deepEqual([whole, column], [large, large.change({ slice: ":, 5" })], format);
    assert.ok(web.urls.length < 40, `${format} took ${web.urls.length} requests`);
  }
});

test("a file past 4 GiB opens, and gives its last tensor", async () => {
  hugeCheckpoint(join(folder, "huge.safetensors"));
  web.bytes = 0;
  const file = await open(`${web.url}/huge.safetensors`);
  assert.deepEqual((await file.load("last")).data, new Float32Array([1, 2, 3, 4]));
  assert.deepEqual((await file.load("layer.5", { slice: "-2:" })).data, new Float32Array(2048));
  assert.ok(web.bytes < 1 << 20);
});

test("shards open by their index, as files and behind a URL", async () => {
  put("one.safetensors", encode([large, small], "safetensors"));
  command(
    "convert",
    join(folder, "one.safetensors"),
    "-o",
    join(folder, "m+1.safetensors"),
    "--max-shard-size",
    "1MB",
  );
  const files = readdirSync(folder)
    .filter((name) => name.startsWith("m+1"))
    .map((name) => new File([readFileSync(join(folder, name))], name));
  web.urls.length = 0;
  for (const input of [files, `${web.url}/m+1.safetensors.index.json?token=secret`]) {
    assert.deepEqual(await (await open(input)).load("small"), small);
  }
  assert.ok(web.urls.every((url) => url.includes("index") === url.includes("secret")));
  await assert.rejects(
    open(files.filter(({ name }) => !name.includes("00002-of"))),
    /00002-of-00002/,
  );
});

test("many small tensors are listed, compared and converted from a blob", async () => {
  const tensors = Array.from(
    { length: 3000 },
    (_, at) => new Tensor(counting(500), [500], { name: `t${at}` }),
  );
  const a = await open(new Blob([encode(tensors, "npz")]));
  tensors[7].data[3] = Number.POSITIVE_INFINITY;
  const b = await open(new Blob([encode(tensors.slice(1), "arrow-tensor")]));
  const unmeasured = { maxError: null, maxAt: null, relativeError: null };
  const differences = await a.diff(b, { all: true });
  assert.deepEqual(
    differences.map(({ message: _, ...rest }) => rest),
    [
      { ...unmeasured, positions: [0, null], element: null, count: null, notFinite: null },
      { ...unmeasured, positions: [7, 6], element: [3], count: 1, notFinite: 1, relativeError: 0 },
    ],
  );
  assert.equal((await b.stats("t7")).inf, 1);
  const converted = await b.convert("safetensors", { tensors: ["t7", 0] });
  assert.deepEqual(decode(await converted.arrayBuffer()), [tensors[7], tensors[1]]);
  await assert.rejects(a.load("absent"), /no tensor "absent"/);
});

test("a server's faults are errors that show no secret", async () => {
  const url = put("changing.npy", encode(large, "npy", quiet));
  assert.deepEqual((await (await open(`${url}?whole`)).load(0)).data, large.data);
  const file = await open(url);
  utimesSync(join(folder, "changing.npy"), 1, 1);
  await assert.rejects(file.load(0), { kind: "Io", message: /changing.npy: the file has changed/ });
  const hidden = (error) =>
    error.kind === "Io" && /absent/.test(error.message) && !/secret/.test(error.message);
  await assert.rejects(open(`${web.url}/absent.npy?secret`), hidden);
  await assert.rejects(open(web.url.replace("//", "//me:secret@").concat("/absent.npy")), hidden);
  await assert.rejects(open("model.npy"), /openAsBlob/);
  await assert.rejects(open(url, { fetch: async () => new Response("", { status: 403 }) }), /403/);
});

test("Zarr opens from files and from a URL, and an array of 2 GiB can be skipped", async () => {
  put("store.fbb", encode([large, small], "flatbuffer-bundle"));
  command("convert", join(folder, "store.fbb"), "-o", join(folder, "store.zarr"));
  const paths = readdirSync(join(folder, "store.zarr"), { recursive: true }).map(
    (path) => `store.zarr/${path}`,
  );
  const files = paths
    .filter((path) => statSync(join(folder, path)).isFile())
    .map((path) => new File([readFileSync(join(folder, path))], path));
  const wide = {
    ...JSON.parse(readFileSync(join(folder, "store.zarr/large/zarr.json"))),
    shape: [1 << 20, 1024],
  };
  files.push(new File([JSON.stringify(wide)], "store.zarr/wide/zarr.json"));
  await assert.rejects(open(files), {
    kind: "Unsupported",
    remedies: [{ option: "skipUnsupported", value: "" }],
  });
  for (const input of [files, `${web.url}/store.zarr`]) {
    const file = await open(input, { skipUnsupported: true, ...quiet });
    assert.deepEqual((await file.load("large", { slice: "-2:" })).data, large.data.slice(-2048));
  }
});
