// The page's elements and messages. Text from a file is only ever set as text.

import type { Entry } from "../src/index.js";

export function element<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function make<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<HTMLElementTagNameMap[K]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Control characters would hide or reorder the text around them. */
export function visible(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (one) => `\\u{${one.codePointAt(0)?.toString(16)}}`);
}

export function nameOf({ name }: Entry, position: number): string {
  return name === null ? `tensor ${position}` : visible(name);
}

export function typeOf({ dtype, shape }: Entry): string {
  return `${dtype} [${shape.join(", ")}]`;
}

export function showTerms(list: HTMLElement, terms: [string, string][]): void {
  const row = ([term, text]: [string, string]) =>
    make("div", {}, make("dt", {}, visible(term)), make("dd", {}, visible(text)));
  list.replaceChildren(...terms.map(row));
}

export function showWarning(warning: string): void {
  const list = element("warnings");
  if (![...list.children].some((item) => item.textContent === warning))
    list.append(make("li", {}, warning));
}
