// The page of a plane that has the cursor, with each element written out.

import { useLayoutEffect, useRef } from "preact/hooks";
import { channels, colorAt, inkOn, level } from "../colors.js";
import type { Look } from "../model/look.js";
import { counted, visible } from "../text.js";
import { type Layer, offsetIn } from "../types.js";
import { stepOf } from "./Plot.js";

const MAX_CHARACTERS = 10_000;

/** Quotes show where a string ends, and so its spaces. */
export function quoted({ items }: Look, layer: Layer, text: string): string {
  const more =
    text.length > MAX_CHARACTERS
      ? `… and ${counted(text.length - MAX_CHARACTERS, "more character")}`
      : "";
  const start = text.slice(0, MAX_CHARACTERS);
  return (
    (items[Number(layer === "b")]?.dtype === "string" ? visible(JSON.stringify(start)) : start) +
    more
  );
}

export function Table({ look, layer }: { look: Look; layer: Layer }) {
  const own = useRef<HTMLTableElement>(null);
  const { across = -1, down = -1 } = look.axes.value;
  const cursor = look.cursor.value;
  const scale = look.scales.value?.[layer];
  const { question, answer } = look.texts.value ?? {};
  useLayoutEffect(
    () =>
      own.current
        ?.querySelector("[aria-current=true]")
        ?.scrollIntoView({ block: "nearest", inline: "nearest" }),
    [cursor, question],
  );
  if (!question || !answer?.[layer]) return null;
  const { box } = question;
  const [columns, rows] = [across, down].map((axis) => {
    const [start, end] = box[axis] ?? [0, 1];
    return Array.from({ length: end - start }, (_, nth) => start + nth);
  });
  const cell = (row: number, column: number) => {
    const index = box.map(([start], axis) =>
      axis === down ? row : axis === across ? column : start,
    );
    const [text, a, b, error] = [layer, "a", "b", "error"].map(
      (one) => answer[one as Layer]?.[offsetIn(box, index)],
    );
    const color =
      scale && Number.isFinite(Number(text)) && colorAt(level(Number(text), scale.range), scale);
    return (
      // biome-ignore lint/a11y/useKeyWithClickEvents: the table takes the keys.
      <td
        key={column}
        aria-current={String(index) === String(cursor)}
        data-changed={look.layers.length > 1 && (error ? error !== "0" : a !== b)}
        style={color ? { background: color, color: inkOn(channels(color)) } : undefined}
        onClick={() => look.goTo(index)}
      >
        {quoted(look, layer, text ?? "")}
      </td>
    );
  };
  const turn = (axis: number, label: string, to: number) =>
    to >= 0 &&
    to < look.item.shape[axis] && (
      <button type="button" onClick={() => look.goTo(cursor.with(axis, to))}>
        {label}
      </button>
    );
  const onKeyDown = (event: KeyboardEvent) => stepOf(event, look);
  return (
    <div class="table" data-dtype={look.item.dtype}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the arrows move its cursor. */}
      <table ref={own} tabIndex={0} onKeyDown={onKeyDown}>
        {across >= 0 && (
          <tr>
            <th />
            {columns.map((column) => (
              <th key={column}>{column}</th>
            ))}
          </tr>
        )}
        {rows.map((row) => (
          <tr key={row}>
            {down >= 0 && <th>{row}</th>}
            {columns.map((column) => cell(row, column))}
          </tr>
        ))}
      </table>
      <div class="bar">
        {turn(down, "Earlier rows", rows[0] - 1)}
        {turn(down, "Later rows", rows[0] + rows.length)}
        {turn(across, "Earlier columns", columns[0] - 1)}
        {turn(across, "Later columns", columns[0] + columns.length)}
      </div>
    </div>
  );
}
