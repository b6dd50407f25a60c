// What the user has chosen or dropped, as inputs.

import { pathOf } from "../../src/sources.js";
import type { Origin } from "../types.js";

const SCHEMA = /\.b?fbs$/i;
/** A file that is only a part of an input: a shard, an index, or a model's data. */
const PART = /-of-\d|^part-|\.index\.json$|[._]data$|\.ptd$|^(zarr\.json|\.z\w+)$/i;

export function originOf(input: File[] | string): Origin {
  if (typeof input === "string") return { input, schemas: [], options: {} };
  const isSchema = (file: File) => SCHEMA.test(file.name);
  return {
    input: input.filter((file) => !isSchema(file)),
    schemas: input.filter(isSchema),
    options: {},
  };
}

/** Takes each chosen file or folder. Two that don't belong together are two inputs, to compare. */
export function originsOf(chosen: File[][]): Origin[] {
  const names = chosen.map((files) => (files[0] ? pathOf(files[0]).split("/")[0] : ""));
  const isModel = (name: string) => /\.(onnx|pte)$/i.test(name);
  // A model's data may have any name.
  const hasData =
    names.some(isModel) && names.some((name) => /^[^.]*$|\.(bin|pb|weights?)$/i.test(name));
  const isPair =
    chosen.length === 2 && !hasData && !names.some((name) => SCHEMA.test(name) || PART.test(name));
  return (isPair ? chosen : [chosen.flat()]).map(originOf);
}

/** The files of a dropped entry, each named by its path. */
async function filesOf(entry: FileSystemEntry): Promise<File[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((take, fail) =>
      (entry as FileSystemFileEntry).file(take, fail),
    );
    return [new File([file], entry.fullPath.slice(1), { lastModified: file.lastModified })];
  }
  const [reader, parts] = [(entry as FileSystemDirectoryEntry).createReader(), [] as File[][]];
  for (;;) {
    const entries = await new Promise<FileSystemEntry[]>((take, fail) =>
      reader.readEntries(take, fail),
    );
    if (entries.length === 0) return parts.flat();
    parts.push(...(await Promise.all(entries.map(filesOf))));
  }
}

/** A drop's data is gone once its event has passed, so this takes all before it waits. */
export async function dropped(data: DataTransfer): Promise<Origin[]> {
  const items = [...data.items].filter(({ kind }) => kind === "file");
  if (items.length === 0) return [originOf(data.getData("URL"))];
  const chosen = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesOf(entry) : [item.getAsFile() as File];
  });
  const refusal = { reason: "the browser can't read all the files of that folder", remedies: [] };
  return originsOf(await Promise.all(chosen).catch(() => Promise.reject(refusal)));
}

/** What to call an input, and what tells it from another of that name. */
export function describe({ input }: Origin): { name: string; place: string } {
  if (typeof input === "string") {
    const parts = input
      .split(/[?#]/)[0]
      .replace(/^\w+:\/\/([^/]*@)?/, "")
      .split("/")
      .filter(Boolean);
    return { name: parts.at(-1) ?? "", place: parts.slice(0, -1).join("/") };
  }
  const tops = [...new Set(input.map((file) => pathOf(file).split("/")[0]))].sort(
    (a, b) => a.length - b.length,
  );
  const changed = new Date(input.reduce((last, file) => Math.max(last, file.lastModified), 0));
  const count = input.length > 1 ? `${input.length} files, ` : "";
  return {
    name: tops[0] ?? "",
    place: count + changed.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }),
  };
}
