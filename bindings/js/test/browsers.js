// What the tests and the benchmark of the viewer share.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, ftruncateSync, openSync, writeSync } from "node:fs";
import { fileURLToPath } from "node:url";
import puppeteer from "puppeteer-core";

/** Starts "chromium" or "firefox-esr" from the PATH, or from CHROMIUM or FIREFOX. */
export function launch(name, downloads = undefined) {
  const isChromium = name === "chromium";
  const flags = ["--disable-gpu", "--disable-quic", "--disable-component-update"];
  return puppeteer.launch({
    browser: isChromium ? "chrome" : "firefox",
    executablePath:
      process.env[isChromium ? "CHROMIUM" : "FIREFOX"] ??
      execFileSync("which", [name], { encoding: "utf8" }).trim(),
    args: isChromium ? flags.concat(process.getuid?.() === 0 ? ["--no-sandbox"] : []) : [],
    defaultViewport: { width: 1280, height: 800 },
    downloadBehavior:
      isChromium && downloads ? { policy: "allow", downloadPath: downloads } : undefined,
    extraPrefsFirefox: {
      "browser.download.folderList": 2,
      "browser.download.dir": downloads ?? "",
      "browser.download.alwaysOpenPanel": false,
      "dom.w3c_touch_events.enabled": 1,
    },
  });
}

/** Runs the package's own server. */
export async function startViewer() {
  const server = spawn(process.execPath, [
    fileURLToPath(new URL("../dist/serve.js", import.meta.url)),
    "0",
  ]);
  const [address] = /http:\S+/.exec(await once(server.stdout, "data"));
  return { address, stop: () => server.kill() };
}

/** A sparse safetensors file of f32 tensors with these shapes. They are zeros, but for the file's last elements. */
export function sparseCheckpoint(path, shapes, last = new Float32Array([1, 2, 3, 4])) {
  let end = 0;
  const entry = ([name, shape]) => {
    const start = end;
    end += shape.reduce((all, length) => all * length, 4);
    return [name, { dtype: "F32", shape, data_offsets: [start, end] }];
  };
  const json = Buffer.from(JSON.stringify(Object.fromEntries(Object.entries(shapes).map(entry))));
  const [length, file] = [Buffer.alloc(8), openSync(path, "w")];
  length.writeUInt32LE(json.length);
  writeSync(file, Buffer.concat([length, json]));
  ftruncateSync(file, 8 + json.length + end);
  writeSync(file, last, 0, last.byteLength, 8 + json.length + end - last.byteLength);
  closeSync(file);
  return path;
}

/** One of 6 GiB. */
export function hugeCheckpoint(path) {
  const layers = [0, 1, 2, 3, 4, 5].map((at) => [`layer.${at}`, [2 ** 18, 1024]]);
  return sparseCheckpoint(path, { ...Object.fromEntries(layers), last: [2, 2] });
}
