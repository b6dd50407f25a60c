// The list of tensors: its tree, its search, its order and what is chosen in it.

import { computed, effect, signal, untracked } from "@preact/signals";
import { comparing, outcomes, weightOf } from "./comparison.js";
import { files, type Row, rows, typeOf } from "./files.js";

/** A tensor, or the tensors whose names start alike. */
export interface Line {
  label: string;
  depth: number;
  rows: Row[];
  elements: number;
  bytes: number;
  /** A group makes these when they are first needed. */
  children?: () => Line[];
  /** The start that a group's names share. */
  prefix: string;
}

export type Order = "name" | "size" | "error";

/** Groups start open while the list stays about this short. */
const FEW_LINES = 30;

export const search = signal("");
export const order = signal<Order>("name");
export const chosenName = signal<string | undefined>(undefined);
export const chosen = computed(() => rows.value.find(({ name }) => name === chosenName.value));
/** A narrow window has room for only one of the two. */
export const pane = signal<"list" | "detail">("list");
const opened = signal(new Set<string>());

const byName = new Intl.Collator("en", { numeric: true }).compare;

function lineOf(label: string, depth: number, rows: Row[], prefix = ""): Line {
  const sum = (key: "elements" | "bytes") =>
    rows.reduce((all, { item }) => all + (item[key] ?? 0), 0);
  return { label, depth, rows, prefix, elements: sum("elements"), bytes: sum("bytes") };
}

/** The lines for rows whose names share their first `start` characters. Dots and slashes divide a name. */
function branches(rows: Row[], start: number, depth: number): Line[] {
  const groups = new Map<string, Row[]>();
  for (const row of rows) {
    const part = /^.[^./]*[./]?/.exec(row.name.slice(start))?.[0] ?? "";
    if (!groups.get(part)?.push(row)) groups.set(part, [row]);
  }
  const lines = [...groups].map(([part, own]) => {
    if (own.length === 1) return lineOf(own[0].name.slice(start) || own[0].name, depth, own);
    // A group that has only one group is shown as one with it.
    let prefix = own[0].name;
    for (const { name } of own) while (!name.startsWith(prefix)) prefix = prefix.slice(0, -1);
    prefix = prefix.slice(0, Math.max(prefix.search(/[^./]*$/), start + part.length));
    let children: Line[];
    return {
      ...lineOf(prefix.slice(start, -1), depth, own, prefix),
      children: () => (children ??= branches(own, prefix.length, depth + 1)),
    };
  });
  return lines.sort((a, b) => byName(a.label, b.label));
}

export const tree = computed(() => branches(rows.value, 0, 0));

/** Each word must be in the name, or be the dtype. A number is matched whole, so that 3 finds neither 13 nor f32. */
export const found = computed(() => {
  const tests = search.value
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => {
      const literal = word.replace(/[^\w*]/g, "\\$&").replace(/\*+/g, ".*");
      const pattern = new RegExp(
        literal.replace(/^\d/, "(?<!\\d)$&").replace(/\d$/, "$&(?!\\d)"),
        "i",
      );
      return ({ name, item }: Row) => pattern.test(name) || typeOf(item).toLowerCase() === word;
    });
  return rows.value.filter((row) => tests.every((test) => test(row)));
});

export function isOpen({ prefix }: Line): boolean {
  return opened.value.has(prefix);
}

export function toggle({ prefix }: Line): void {
  const next = new Set(opened.value);
  if (!next.delete(prefix)) next.add(prefix);
  opened.value = next;
}

/** The outcomes once a comparison has ended, so that no line moves while it runs. */
const settled = computed(() => (comparing.phase.value === "running" ? undefined : outcomes.value));

export function sorted(rows: Row[], order: Order): Row[] {
  const outcomes = order === "error" ? settled.value : undefined;
  const weight = (row: Row) =>
    order === "size" ? (row.item.bytes ?? 0) : outcomes?.length ? weightOf(outcomes[row.index]) : 0;
  return rows.toSorted((a, b) => weight(b) - weight(a) || byName(a.name, b.name));
}

export const lines = computed((): Line[] => {
  const unfolded = (line: Line): Line[] =>
    line.children && isOpen(line) ? [line, ...line.children().flatMap(unfolded)] : [line];
  if (order.value === "name" && !search.value.trim()) return tree.value.flatMap(unfolded);
  return sorted(found.value, order.value).map((row) => lineOf(row.name, 0, [row]));
});

/** Shows a tensor, and opens the groups that have it. Without a name, it shows the overview. */
export function choose(name?: string, shows = true): void {
  const prefixes = [...(name ?? "").matchAll(/[./]/g)].map(
    ({ index }) => name?.slice(0, index + 1) ?? "",
  );
  if (!prefixes.every((prefix) => opened.value.has(prefix)))
    opened.value = new Set([...opened.value, ...prefixes]);
  chosenName.value = name;
  if (shows) pane.value = "detail";
}

function reset(): void {
  const prefixes = new Set<string>();
  for (let [level, count] = [tree.value, tree.value.length]; level.length > 0; ) {
    const next = level.flatMap((line) => line.children?.() ?? []);
    count += next.length;
    if (count > FEW_LINES) break;
    for (const { prefix } of level) prefixes.add(prefix);
    level = next;
  }
  [opened.value, search.value, pane.value] = [prefixes, "", "list"];
  if (files.value.length < 2) order.value = "name";
  const name = rows.value.length === 1 ? rows.value[0].name : chosen.value?.name;
  choose(name, name !== undefined);
}

effect(() => {
  if (files.value) untracked(reset);
});

// The result of a comparison is its order, unless the user is already at a tensor.
effect(() => {
  if (comparing.phase.value === "done" && !chosen.peek()) order.value = "error";
});
