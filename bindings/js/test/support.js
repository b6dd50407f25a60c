import { execFileSync } from "node:child_process";
import { createReadStream, mkdtempSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { launch } from "./browsers.js";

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

/** Serves a folder on loopback, with ranges unless the query is `?whole`, and counts what it sends. It leaves unanswered what `stalls` picks. */
export async function serve(folder) {
  const types = { js: "text/javascript", html: "text/html" };
  const served = { bytes: 0, urls: [] };
  const server = createServer((request, response) => {
    const url = new URL(request.url, "http://host");
    const path = join(folder, decodeURIComponent(url.pathname));
    const stats = statSync(path, { throwIfNoEntry: false });
    served.urls.push(request.url);
    if (served.stalls?.(request)) return;
    response.setHeader("Access-Control-Allow-Origin", "*");
    if (!stats?.isFile()) return response.writeHead(404).end();
    const range = url.search !== "?whole" && /bytes=(\d+)-(\d+)/.exec(request.headers.range ?? "");
    const [start, end] = range
      ? [Number(range[1]), Math.min(range[2], stats.size - 1)]
      : [0, stats.size - 1];
    response.writeHead(range ? 206 : 200, {
      "Content-Type": types[path.split(".").at(-1)] ?? "application/octet-stream",
      "Content-Length": end - start + 1,
      "Last-Modified": stats.mtime.toUTCString(),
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

export async function browser(name = "chromium", downloads = undefined) {
  const launched = await launch(name, downloads);
  after(() => launched.close());
  return launched;
}
