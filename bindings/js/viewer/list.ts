// The list of tensors: searching it, and choosing from it.

import type { Difference, Entry } from "../src/index.js";
import { element, make, nameOf, typeOf } from "./page.js";

/** A tensor of the first file; or, at the position -1, one that only the second has. */
export interface Row {
  entry: Entry;
  position: number;
  name: string;
  fileMetadata: Readonly<Record<string, string>>;
  difference?: Difference;
  /** The second file's tensor, if the two differ. */
  other?: Entry;
}

/** A page of more rows than this is slow to lay out. */
const PAGE_ROWS = 500;

export class TensorList {
  private rows: Row[] = [];
  private others: readonly Entry[] = [];
  private readonly ticked = new Set<Row>();
  private current?: Row;
  private limit = PAGE_ROWS;
  private readonly list = element("tensors");
  private readonly search = element<HTMLInputElement>("search");
  private readonly onlyDifferent = element("only-different").firstElementChild as HTMLInputElement;

  constructor(private readonly onChoice: (row?: Row) => void) {
    for (const filter of [this.search, this.onlyDifferent]) {
      filter.addEventListener("input", () => this.draw(PAGE_ROWS));
    }
    element("more").addEventListener("click", () => this.draw(this.limit + PAGE_ROWS));
    this.list.addEventListener("keydown", (event) => this.move(event));
  }

  show([entries, others = []]: (readonly Entry[])[], fileMetadata: Row["fileMetadata"]): void {
    this.rows = entries.map((entry, position) => ({
      entry,
      position,
      name: nameOf(entry, position),
      fileMetadata,
    }));
    [this.others, this.current, this.search.value] = [others, this.rows[0], ""];
    this.ticked.clear();
    this.onlyDifferent.checked = false;
    element("only-different").hidden = true;
    this.draw(PAGE_ROWS);
    this.onChoice(this.current);
  }

  mark(differences: Difference[]): void {
    for (const difference of differences) {
      const [own, other] = difference.positions;
      if (own !== null) {
        Object.assign(this.rows[own], {
          difference,
          other: other === null ? undefined : this.others[other],
        });
      } else if (other !== null) {
        const entry = this.others[other];
        this.rows.push({
          entry,
          position: -1,
          name: nameOf(entry, other),
          fileMetadata: {},
          difference,
        });
      }
    }
    element("only-different").hidden = false;
    this.draw(this.limit);
    if (this.current?.difference) this.onChoice(this.current);
  }

  /** The ticked rows, or else all that the search finds. */
  selection(): Row[] {
    const rows = this.ticked.size ? this.rows.filter((row) => this.ticked.has(row)) : this.found();
    return rows.filter((row) => row.position >= 0);
  }

  private found(): Row[] {
    const words = this.search.value.toLowerCase().split(/\s+/);
    const fits = (row: Row) =>
      words.every((word) => `${row.name} ${row.entry.dtype}`.toLowerCase().includes(word));
    return this.rows.filter((row) => fits(row) && (row.difference || !this.onlyDifferent.checked));
  }

  private draw(limit: number): void {
    const found = this.found();
    this.limit = limit;
    this.list.replaceChildren(...found.slice(0, limit).map((row) => this.item(row)));
    // The list is one stop for the Tab key, and the arrow keys move within it.
    this.makeTabStop(
      (this.list.querySelector("[aria-current]") ?? this.list.querySelector("button"))
        ?.parentElement,
    );
    element("more").hidden = found.length <= limit;
    element("more").textContent = `Show more of the ${found.length}`;
    this.count();
  }

  private item(row: Row): HTMLElement {
    const tick = make("input", {
      type: "checkbox",
      checked: this.ticked.has(row),
      disabled: row.position < 0,
      ariaLabel: `Select ${row.name}`,
      tabIndex: -1,
    });
    tick.addEventListener("change", () => {
      if (!this.ticked.delete(row)) this.ticked.add(row);
      this.count();
    });
    const name = make(
      "span",
      { className: row.difference ? "different" : "" },
      row.difference ? `≠ ${row.name}` : row.name,
    );
    const button = make(
      "button",
      { type: "button", tabIndex: -1, ariaCurrent: row === this.current ? "true" : null },
      name,
      make("small", {}, typeOf(row.entry)),
    );
    button.addEventListener("click", () => {
      this.list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      [button.ariaCurrent, this.current] = ["true", row];
      this.makeTabStop(button.parentElement);
      this.onChoice(row);
    });
    return make("li", {}, tick, button);
  }

  private makeTabStop(item?: Element | null): void {
    for (const control of this.list.querySelectorAll<HTMLElement>('[tabindex="0"]'))
      control.tabIndex = -1;
    for (const control of item?.children ?? []) (control as HTMLElement).tabIndex = 0;
  }

  private move(event: KeyboardEvent): void {
    const item = (event.target as HTMLElement).closest("li");
    const targets: Record<string, Element | null | undefined> = {
      ArrowUp: item?.previousElementSibling,
      ArrowDown: item?.nextElementSibling,
      Home: this.list.firstElementChild,
      End: this.list.lastElementChild,
    };
    const button = targets[event.key]?.querySelector("button");
    if (!button) return;
    event.preventDefault();
    button.focus();
    button.click();
  }

  private count(): void {
    const [button, { length }] = [element<HTMLButtonElement>("download"), this.selection()];
    button.textContent = `Download ${length} ${this.ticked.size ? "selected" : "listed"}`;
    button.disabled = length === 0;
  }
}
