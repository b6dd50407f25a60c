#!/usr/bin/env node
// Serves the viewer's own files, and nothing else, to this machine.
// usage: tensorwire-viewer [PORT]

import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { extname } from "node:path";

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css",
  ".js": "text/javascript",
  ".wasm": "application/wasm",
};

const root = new URL("..", import.meta.url);
const paths = new Set(
  ["src", "viewer"].flatMap((folder) =>
    readdirSync(new URL(folder, root)).map((name) => `/${folder}/${name}`),
  ),
);

const server = createServer((request, response) => {
  const path = request.url?.split("?")[0] ?? "";
  if (path === "/") response.writeHead(302, { Location: "/viewer/index.html" }).end();
  else if (!paths.has(path) || !TYPES[extname(path)]) response.writeHead(404).end();
  else
    response
      .writeHead(200, { "Content-Type": TYPES[extname(path)] })
      .end(readFileSync(new URL(`.${path}`, root)));
});

const port = process.argv[2] ?? "8600";
if (!/^\d+$/.test(port) || Number(port) > 65535) {
  console.error("usage: tensorwire-viewer [PORT]");
  process.exit(2);
}
server.on("error", ({ message }) => {
  console.error(`error: ${message}; give another port`);
  process.exit(1);
});
server.listen(Number(port), "127.0.0.1", () => {
  console.log(`The viewer is at http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
});
