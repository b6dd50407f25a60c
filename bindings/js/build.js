// Builds dist/: the WebAssembly, the types that come from the library's tables, the TypeScript and the viewer.
import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "vite";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const TARGET = "wasm32-unknown-unknown";
const run = (program, ...words) =>
  execFileSync(program, words, {
    encoding: "utf8",
    maxBuffer: 1 << 28,
    stdio: ["ignore", "pipe", 2],
  });

function buildWasm(features) {
  // `rustup target add wasm32-unknown-unknown` gives your own Rust the target. Without it, the
  // project's script installs a Rust that has it.
  const hasTarget = existsSync(run("rustc", "--print", "target-libdir", "--target", TARGET).trim());
  const options = `--locked --features=${features} --target ${TARGET} --profile wasm`.split(" ");
  const cargo = hasTarget ? "cargo" : "../../scripts/oldest-cargo";
  const messages = run(cargo, "build", ...options, "--message-format", "json-render-diagnostics");
  const files = messages
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line).filenames ?? []);
  return readFileSync(files.findLast((file) => file.endsWith(".wasm")));
}

function describe(wasm) {
  const module = new WebAssembly.Module(wasm);
  const request = Buffer.from('{"action":"describe"}');
  const memory = () => Buffer.from(exports.memory.buffer);
  const host = Object.fromEntries(
    WebAssembly.Module.imports(module).map(({ name }) => [name, () => {}]),
  );
  let event;
  host.receive = (into) => request.copy(memory(), into);
  host.emit = (start, length) => {
    event = JSON.parse(memory().toString("utf8", start, start + length));
  };
  const { exports } = new WebAssembly.Instance(module, { host });
  exports.call(request.length);
  return event.result;
}

function tables({ options, formats, dtypes, packing }) {
  const union = (names) => names.map((name) => JSON.stringify(name)).join(" | ");
  const pairs = "Readonly<Record<string, string>> | Iterable<readonly [string, string]>";
  const several = "string | number | readonly (string | number | null)[]";
  const types = {
    Flag: "boolean",
    List: several,
    Repeated: several,
    Pairs: pairs,
    TwoValues: pairs,
  };
  const values = { BOOL: "boolean", TYPE: "string", VALUE: "string | number | bigint | boolean" };
  const dtypeName = "keyof typeof DTYPES";
  const typeOf = ({ kind, choices, value }) =>
    types[kind] ?? (union(choices) || (value === "DTYPE" ? dtypeName : values[value]));
  const field = (option) =>
    `  /** ${option.help} */\n  ${option.name}?: ${typeOf(option) ?? "string | number"};\n`;
  const group = (name) =>
    `export interface ${name} {\n${options
      .filter((one) => one.group === name)
      .map(field)
      .join("")}}`;
  const dtype = ({ name, width, array }) => `  ${name}: { width: ${width}, array: ${array} },\n`;
  return [
    "// build.js makes this from the library's tables.",
    `export const DTYPES = {\n${dtypes.map(dtype).join("")}};`,
    `export const FORMATS = ${JSON.stringify(formats)} as const;`,
    `export const PACKING_KEYS = ${JSON.stringify(packing)};`,
    `export const OPTIONS = ${JSON.stringify(options)};`,
    ...[...new Set(options.map((option) => option.group))].map(group),
  ].join("\n\n");
}

const [slim, wasm] = [buildWasm(""), buildWasm("full")];
writeFileSync("src/tables.ts", tables(describe(wasm)));
rmSync("dist", { recursive: true, force: true });
for (const project of [".", "viewer"]) {
  const tsc = ["node_modules/typescript/bin/tsc", "--project", project];
  execFileSync(process.execPath, tsc, { stdio: ["ignore", 2, 2] });
}
// Each entry finds its WebAssembly beside its own code, which is how bundlers find it too.
cpSync("dist/src", "dist/slim", { recursive: true });
for (const folder of ["src", "dist/src"]) writeFileSync(`${folder}/tensorwire.wasm`, wasm);
writeFileSync("dist/slim/tensorwire.wasm", slim);
await build({ root: "viewer" });
for (const file of ["LICENSE-MIT", "LICENSE-APACHE"]) copyFileSync(`../../${file}`, `dist/${file}`);
