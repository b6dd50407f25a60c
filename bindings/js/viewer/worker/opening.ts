// From what the user has chosen to a source of the library's, and its listing.

import { check, type TensorwireError } from "../../src/errors.js";
import { urlOf } from "../../src/file.js";
import { type Callbacks, call, type DType, plain } from "../../src/module.js";
import { BlobSource, pathOf, type Source, WebSource } from "../../src/sources.js";
import type { Item, Opened, Options, Origin, Refusal } from "../types.js";

/** The schema that no other includes comes first, and the others go by their paths from its folder. */
async function schemaOf(files: File[]): Promise<Record<string, ArrayBuffer> | undefined> {
  if (files.length === 0) return undefined;
  const texts = (await Promise.all(files.map((file) => file.text()))).join();
  const isIncluded = ({ name }: File) => Number(texts.includes(`${name.split("/").at(-1)}"`));
  const ordered = files.toSorted((a, b) => isIncluded(a) - isIncluded(b));
  const folder = pathOf(ordered[0]).replace(/[^/]*$/, "");
  const entry = async (file: File) => [pathOf(file).replace(folder, ""), await file.arrayBuffer()];
  return Object.fromEntries(await Promise.all(ordered.map(entry)));
}

export async function sourceOf(
  origin: Origin,
  isSurvey: boolean,
  more: Options = {},
): Promise<Source> {
  const { input, schemas, options, common, pins } = origin;
  const stated = {
    isSurvey,
    options: plain({ ...options, ...common, ...more, schema: await schemaOf(schemas) }),
  };
  if (typeof input === "string") return new WebSource(urlOf(input), stated, undefined, pins);
  check(
    input.length > 0,
    schemas.length ? "a schema opens only together with a message" : "the folder has no files",
  );
  return new BlobSource(input, stated);
}

/** What `wasm/survey.rs` gives. */
interface Survey {
  format: Opened["format"];
  metadata: [string, string][];
  files: string[];
  tensors: [
    string | null,
    DType,
    number[],
    Item["dimNames"],
    Item["metadata"],
    number | null,
    string | null,
    number,
  ][];
  refused: { name: string | null; refusal: Refusal }[];
}

export async function survey(origin: Origin, options: Callbacks): Promise<Opened> {
  const source = await sourceOf(origin, true);
  const answer = await call<Survey>({ action: "survey", sources: [source], options }).catch(
    (error: TensorwireError) => {
      const isLog = error.remedies?.some(({ option }) => option === "sizePrefixed");
      if (!isLog || origin.options.sizePrefixed) throw error;
    },
  );
  if (!answer)
    return survey({ ...origin, options: { ...origin.options, sizePrefixed: true } }, options);
  const { format, metadata, files, tensors, refused } = answer.result;
  const items = tensors.map((tensor, position): Item => {
    const [own, dtype, shape, dimNames, metadata, bytes, quantization, file] = tensor;
    const name = own ?? (files.length > 1 ? files[file].replace(/^.*\/|\.\w+$/g, "") : null);
    const elements = shape.reduce((all, length) => all * length, 1);
    return { position, name, dtype, shape, dimNames, metadata, bytes, quantization, elements };
  });
  for (const { name, refusal } of refused) {
    const remedies = refusal.remedies.filter(({ option }) => option !== "skipUnsupported");
    const nothing = {
      shape: [],
      dimNames: [],
      metadata: [],
      elements: 0,
      bytes: null,
      quantization: null,
    };
    items.push({
      ...nothing,
      position: items.length,
      name: name ?? "(the rest)",
      dtype: "u8",
      refusal: { ...refusal, remedies },
    });
  }
  const pins = source instanceof WebSource ? source.pins : undefined;
  return {
    origin: { ...origin, pins },
    format,
    metadata,
    items,
    notes: [...new Set(answer.notes)],
    isLoose: files.length > 1,
  };
}
