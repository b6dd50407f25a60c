// How the two inputs differ, and what has not been compared.

import { computed, effect, signal, untracked } from "@preact/signals";
import type { Difference, Format } from "../../src/index.js";
import { counted, grouped, listed, visible } from "../text.js";
import { areAlike, type Compared, type Item } from "../types.js";
import { files, origins, type Row, rows, typeOf } from "./files.js";
import { Lane, Task } from "./lane.js";

/** A tensor that is `relabeled` has the same stored numbers, and another dtype, axis name or metadata. */
export type Kind =
  "changed" | "added" | "removed" | "relabeled" | "uncompared" | "pending" | "same";

export interface Outcome {
  kind: Kind;
  difference?: Difference;
  /** What differs besides the values, or why those were not compared. */
  remarks: string[];
}

/** What the files of some formats have besides tensors and metadata, and so is never compared. */
const RESTS: Partial<Record<Format, string>> = {
  "onnx-model": "the model's graph",
  tflite: "the model's graph",
  executorch: "the model's program",
  pytorch: "values that are no tensors",
};

export const comparing = new Task();
const lane = new Lane();
const pairs = computed(() =>
  rows.value.filter(({ items }) => items.every((item) => item && !item.refusal)),
);
const results = signal<{ of: Row[]; all: Compared[] }>({ of: [], all: [] });

export function compare(): void {
  results.value = { of: pairs.value, all: [] };
  comparing.end("idle");
  if (files.value.length < 2) return;
  const onPart = (part: Compared[]) => {
    results.value = { ...results.value, all: results.value.all.concat(part) };
  };
  const positions = pairs.value.map(({ items }): [number, number, boolean] => {
    const [a, b] = items as Item[];
    return [a.position, b.position, a.dtype !== b.dtype && areAlike(a, b)];
  });
  comparing.run((watch) => lane.ask({ ...watch, onPart }, origins.value, "compare", positions));
}

effect(() => {
  if (files.value) untracked(compare);
});

/** The keys that have another value on each side. */
function changedKeys(a: [string, string][], b: [string, string][]): string[] {
  const [left, right] = [new Map(a), new Map(b)];
  return [...new Map([...a, ...b]).keys()].filter((key) => left.get(key) !== right.get(key));
}

export const changedMetadata = computed(() => {
  const [a, b] = files.value;
  return b ? changedKeys(a.metadata, b.metadata) : [];
});

const axesOf = ({ dimNames }: Item) => visible(listed(dimNames.map((name) => name ?? "–")));

const labels = computed(() =>
  pairs.value.map(({ items }) => {
    const [a, b] = items as Item[];
    const keys = a.metadata.length + b.metadata.length ? changedKeys(a.metadata, b.metadata) : [];
    const hasOtherAxes =
      a.shape.length === b.shape.length &&
      a.dimNames.some((name, axis) => name !== b.dimNames[axis]);
    return [
      a.name !== b.name && a.name !== null && b.name !== null && `B calls it ${visible(b.name)}`,
      typeOf(a) !== typeOf(b) && `${typeOf(a)} → ${typeOf(b)}`,
      hasOtherAxes && `axes ${axesOf(a)} → ${axesOf(b)}`,
      keys.length > 0 && `other metadata: ${visible(keys.join(", "))}`,
    ].filter((remark) => remark !== false);
  }),
);

/** One for each row, or none with only one input. */
export const outcomes = computed((): Outcome[] => {
  if (files.value.length < 2) return [];
  const all = rows.value.map(({ items: [a, b] }): Outcome => {
    const refusal = a?.refusal ?? b?.refusal;
    if (refusal) return { kind: "uncompared", remarks: [refusal.reason] };
    return { kind: a ? "removed" : "added", remarks: [] };
  });
  const known = results.value.of === pairs.value ? results.value.all : [];
  const isRunning = comparing.phase.value === "running";
  for (const [nth, { index }] of pairs.value.entries()) {
    const [result, remarks] = [known[nth], labels.value[nth]];
    if (!result) all[index] = { kind: isRunning ? "pending" : "uncompared", remarks };
    else if (result.refusal) all[index] = { kind: "uncompared", remarks: [result.refusal.reason] };
    else
      all[index] = {
        kind: result.difference ? "changed" : remarks.length ? "relabeled" : "same",
        ...result,
        remarks,
      };
  }
  return all;
});

/** In a list by error, these follow the tensors that have changed. */
const LATER_KINDS: Kind[] = ["added", "removed", "uncompared", "relabeled", "pending", "same"];
/** It stands for an error that is infinite, or that has no number, as between two shapes. */
const HUGE_ERROR = 1e300;

/** The larger, the earlier in a list by error. A new NaN or infinity is worse than any error. */
export function weightOf({ kind, difference }: Outcome): number {
  if (!difference) return -1 - LATER_KINDS.indexOf(kind);
  if (difference.notFinite) return Number.MAX_VALUE;
  return Math.min(difference.relativeError ?? HUGE_ERROR, HUGE_ERROR);
}

export interface Verdict {
  tone: "busy" | "same" | "differs" | "unsure";
  text: string;
}

/** It calls the inputs the same only if all that they have was compared. */
export const verdict = computed((): Verdict => {
  const counts: Partial<Record<Kind, number>> = {};
  for (const { kind } of outcomes.value) counts[kind] = (counts[kind] ?? 0) + 1;
  const [phase, total] = [comparing.phase.value, pairs.value.length];
  const done = grouped(total - (counts.pending ?? 0));
  if (phase === "running")
    return { tone: "busy", text: `Comparing: ${done} of ${counted(total, "tensor")}` };
  const part = (kind: Kind, words: string = kind) =>
    counts[kind] && `${grouped(counts[kind])} ${words}`;
  const found = [
    part("changed"),
    part("added"),
    part("removed"),
    part("relabeled", "with only the stored numbers the same"),
  ].filter(Boolean);
  const missed = [
    counts.uncompared && counted(counts.uncompared, "tensor"),
    ...new Set(files.value.map(({ format }) => RESTS[format])),
    files.value.some(({ notes }) => notes.length) && "what the overview's notes name",
  ].filter(Boolean);
  const differs = found.length + changedMetadata.value.length > 0;
  if (!differs && missed.length === 0 && phase === "done")
    return { tone: "same", text: `The same: ${counted(total, "tensor")}, and the metadata.` };
  const text = [
    phase === "stopped" && "Stopped.",
    phase === "failed" && `Failed: ${comparing.refusal.value?.reason}.`,
    missed.length > 0 && `Not compared: ${missed.join(", ")}.`,
    `Tensors: ${[...found, part("same", "equal")].filter(Boolean).join(", ") || "none compared"}.`,
    changedMetadata.value.length > 0 && "The metadata differs.",
  ];
  return {
    tone: differs && phase === "done" ? "differs" : "unsure",
    text: text.filter(Boolean).join(" "),
  };
});
