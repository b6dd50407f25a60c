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

const root = new URL("viewer/", import.meta.url);
const names = new Set(readdirSync(root));

const server = createServer((request, response) => {
  const name = request.url?.split("?")[0].slice(1) || "index.html";
  const type = names.has(name) && TYPES[extname(name)];
  if (type)
    response.writeHead(200, { "Content-Type": type }).end(readFileSync(new URL(name, root)));
  else response.writeHead(404).end();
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
