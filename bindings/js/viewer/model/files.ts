// The one or two open inputs, and their tensors as rows.

import { computed, signal } from "@preact/signals";
import { visible } from "../text.js";
import type { Item, Opened, Options, Origin } from "../types.js";
import { describe, originOf } from "./inputs.js";
import { Lane, Task, type Watch } from "./lane.js";

/** A tensor as the first input has it, and as the second does. */
export interface Row {
  index: number;
  name: string;
  items: (Item | undefined)[];
  /** The first of those. */
  item: Item;
}

export const files = signal<Opened[]>([]);
export const origins = computed(() => files.value.map(({ origin }) => origin));
export const opening = new Task();
/** What is being opened, or has failed to. */
export const attempt = signal<{ name: string; retry?(options: Options): void } | undefined>(
  undefined,
);

const lane = new Lane();
lane.start();

/** Opens inputs from a side on. What is open stays until the new ones are. */
export function open(
  side: number,
  given: Origin[] | ((watch: Watch) => Promise<Origin[]>),
  keepsOther = side > 0,
): Promise<void> {
  attempt.value = { name: "" };
  const work = async (watch: Watch) => {
    const all = Array.isArray(given) ? given : await given(watch);
    const next = all.length > 1 || !keepsOther ? [] : [...files.value];
    for (const [nth, origin] of all.entries()) {
      const own = all.length > 1 ? nth : Math.min(side, next.length);
      watch.signal.throwIfAborted();
      const retry = (options: Options) =>
        open(side, all.with(nth, remedied(origin, options)), keepsOther);
      attempt.value = { name: describe(origin).name, retry };
      const common = next[1 - own]?.origin.common;
      next[own] = await lane.ask(watch, [{ common, ...origin }], "open");
      watch.signal.throwIfAborted();
      // Inputs that are read anew change together.
      if (!origin.common || nth === all.length - 1) files.value = [...next];
    }
  };
  return opening.run(work);
}

export function openSamples(count: number): void {
  open(0, async (watch) =>
    (await lane.ask(watch, [], "samples")).slice(0, count).map((file) => originOf([file])),
  );
}

/** Takes a remedy for what an input has refused. */
function remedied(origin: Origin, { schema, ...options }: Options): Origin {
  return {
    ...origin,
    schemas: (schema as File[]) ?? origin.schemas,
    options: { ...origin.options, ...options },
  };
}

/** Reads both inputs with these options, and also one that is compared later. */
export function reopen(options: Options): void {
  open(
    0,
    origins.value.map((origin) => ({ ...origin, common: { ...origin.common, ...options } })),
  );
}

export function close(side: number): void {
  opening.end("idle");
  files.value = files.value.filter((_, own) => own !== side);
}

/** Whether every tensor has a name, and no two have the same. */
export function haveOwnNames(items: Item[]): boolean {
  const names = new Set(items.map(({ name }) => name));
  return !names.has(null) && names.size === items.length;
}

/** As in `tensorwire diff`, tensors are paired by name if each has its own, and else by position. */
export const rows = computed((): Row[] => {
  const [a = [], b = []] = files.value.map(({ items }) => items);
  const isByName = haveOwnNames(a) && haveOwnNames(b);
  const key = (item: Item) => (isByName ? item.name : item.position);
  const others = new Map(b.map((item) => [key(item), item]));
  const pairs: Row["items"][] = a.map((item) => [item, others.get(key(item))]);
  for (const item of a) others.delete(key(item));
  for (const item of others.values()) pairs.push([undefined, item]);
  const names = new Set<string>();
  return pairs.map((items, index) => {
    const item = (items[0] ?? items[1]) as Item;
    let name = visible(item.name ?? `tensor ${item.position}`);
    while (names.has(name)) name += ` #${item.position}`;
    names.add(name);
    return { index, name, items, item };
  });
});

export function typeOf({ dtype, quantization }: Item): string {
  return quantization ?? dtype;
}
