import { execFileSync } from "node:child_process";
import {
  closeSync,
  createReadStream,
  ftruncateSync,
  mkdtempSync,
  openSync,
  rmSync,
  statSync,
  writeSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const PACKAGE = join(ROOT, "bindings/js");

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "tensorwire-"));
  after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Runs the native command. */
export function command(...words) {
  return execFileSync(join(ROOT, "target/debug/tensorwire"), words, { stdio: "pipe" });
}

export function counting(length, array = Float32Array) {
  return array.from({ length }, (_, at) => at);
}

/** A sparse checkpoint of 6 GiB, whose last tensor holds 1, 2, 3 and 4. */
export function hugeCheckpoint(path) {
  const [header, size] = [{}, 2 ** 30];
  for (let at = 0; at < 6; at++) {
    header[`layer.${at}`] = {
      dtype: "F32",
      shape: [size / 4096, 1024],
      data_offsets: [at * size, (at + 1) * size],
    };
  }
  header.last = { dtype: "F32", shape: [2, 2], data_offsets: [6 * size, 6 * size + 16] };
  const [json, length, file] = [
    Buffer.from(JSON.stringify(header)),
    Buffer.alloc(8),
    openSync(path, "w"),
  ];
  length.writeUInt32LE(json.length);
  writeSync(file, Buffer.concat([length, json]));
  ftruncateSync(file, 8 + json.length + 6 * size);
  writeSync(file, new Float32Array([1, 2, 3, 4]), 0, 16, 8 + json.length + 6 * size);
  closeSync(file);
  return path;
}

/** Serves a folder on loopback, with ranges unless the query is `?whole`, and counts what it sends. */
export async function serve(folder) {
  const types = { js: "text/javascript", html: "text/html" };
  const served = { bytes: 0, urls: [] };
  const server = createServer((request, response) => {
    const url = new URL(request.url, "http://host");
    const path = join(folder, decodeURIComponent(url.pathname));
    const stats = statSync(path, { throwIfNoEntry: false });
    served.urls.push(request.url);
    response.setHeader("Access-Control-Allow-Origin", "*");
    if (!stats?.isFile()) return response.writeHead(404).end();
    const range = url.search !== "?whole" && /bytes=(\d+)-(\d+)/.exec(request.headers.range ?? "");
    const [start, end] = range
      ? [Number(range[1]), Math.min(range[2], stats.size - 1)]
      : [0, stats.size - 1];
    response.writeHead(range ? 206 : 200, {
      "Content-Type": types[path.split(".").at(-1)] ?? "application/octet-stream",
      "Content-Length": end - start + 1,
      ETag: `"${stats.mtimeMs}"`,
      ...(range && { "Content-Range": `bytes ${start}-${end}/${stats.size}` }),
    });
    if (request.method === "HEAD") return response.end();
    served.bytes += end - start + 1;
    createReadStream(path, { start, end }).pipe(response);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  after(() => server.close().closeAllConnections());
  return Object.assign(served, { url: `http://127.0.0.1:${server.address().port}` });
}

export async function browser() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const launched = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
  });
  after(() => launched.close());
  return launched;
}
