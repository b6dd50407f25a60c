// Opens inputs, compares them, and converts them.

import type { DType, Entry, Format } from "../src/index.js";
import { DTYPES, FORMATS } from "../src/tables.js";
import { comparison, conversion, quick, statistics } from "./client.js";
import { TensorList } from "./list.js";
import { element, make, visible } from "./page.js";
import { say, task } from "./tasks.js";
import { showTensor } from "./tensor.js";
import type { Input } from "./worker.js";

const [format, cast] = [element<HTMLSelectElement>("format"), element<HTMLSelectElement>("cast")];
const list = new TensorList(showTensor);
let inputs: Input[] = [];

const bytesOf = (entries: readonly Entry[]) =>
  entries.reduce(
    (sum, { dtype, shape }) => sum + shape.reduce((all, size) => all * size, DTYPES[dtype].width),
    0,
  );

function titleOf(input: Input): string {
  if (typeof input === "string") return new URL(input).pathname.split("/").at(-1) ?? "";
  return input.length === 1 ? visible(input[0].name) : `${input.length} files`;
}

function openAll(all: Input[]): Promise<void> {
  inputs = all;
  for (const client of [quick, statistics, comparison, conversion]) client.use(all);
  for (const id of ["error", "warnings"]) element(id).replaceChildren();
  const main = document.querySelector("main") as HTMLElement;
  main.hidden = true;
  say("");
  return task(async () => {
    const files = await quick.open();
    const titles = files.map(
      ({ entries, format }, side) =>
        `${titleOf(all[side])}: ${format}, ${entries.length} tensor${entries.length === 1 ? "" : "s"}`,
    );
    say(`${titles.join("; ")}.`);
    main.hidden = false;
    list.show(
      files.map(({ entries }) => entries),
      files[0].metadata,
    );
    if (files.length < 2) return;
    const compare = async () => {
      const differences = await comparison.ask("diff");
      list.mark(differences);
      const general = differences.filter(({ positions }) => positions.every((at) => at === null));
      const count = differences.length - general.length;
      const verdict = differences.length
        ? `${count} differ${count === 1 ? "s" : ""}`
        : "They are the same";
      say(`${[titles.join("; "), ...general.map(({ message }) => message), verdict].join(". ")}.`);
    };
    void task(compare, "Comparing", bytesOf(files.flatMap(({ entries }) => entries)));
  }, "Opening");
}

function openSide(side: number, input: Input): Promise<void> {
  return openAll(side === 1 && inputs.length > 0 ? [inputs[0], input] : [input]);
}

for (const side of [0, 1]) {
  const form = element(`open-${side}`);
  const [files, url] = form.querySelectorAll("input");
  files.addEventListener("change", () => files.files?.length && openSide(side, [...files.files]));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (url.value) void openSide(side, url.value);
  });
}

// The worker loads while the user looks for a file.
void task(async () => void (await quick.open()));

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const files = [...(event.dataTransfer?.files ?? [])];
  // Two files are compared, unless they are shards, a model and its data, or a message and its schema.
  const isPair =
    files.length === 2 &&
    !files.some(({ name }) => /-of-\d+\.|\.index\.|[._]data$|\.b?fbs$/.test(name));
  if (files.length > 0) void openAll(isPair ? files.map((file) => [file]) : [files]);
});

element("convert").addEventListener("submit", (event) => {
  event.preventDefault();
  element("error").replaceChildren();
  const rows = list.selection();
  const options = {
    dropDimNames: element<HTMLInputElement>("drop-names").checked,
    ...(cast.value && { castFloats: cast.value as DType, round: true }),
  };
  const download = `tensors.${format.selectedOptions[0].dataset.extension}`;
  const convert = async () => {
    const blob = await conversion.ask(
      "convert",
      format.value as Format,
      rows.map((row) => row.position),
      options,
    );
    const link = make("a", { href: URL.createObjectURL(blob), download });
    link.click();
    // The download starts a moment after the click.
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  };
  void task(convert, "Converting", bytesOf(rows.map((row) => row.entry)));
});

for (const { name, extensions } of FORMATS.filter(
  ({ name, isWritable }) => isWritable && name !== "flatbuffer-message",
)) {
  const option = make("option", { selected: name === "safetensors" }, name);
  option.dataset.extension = extensions.at(0) ?? name;
  format.append(option);
}
