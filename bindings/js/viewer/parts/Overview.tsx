// What the inputs hold as a whole, and what changed most.

import type { ComponentChildren } from "preact";
import { changedMetadata, comparing, outcomes, verdict } from "../model/comparison.js";
import { files, rows, typeOf } from "../model/files.js";
import { describe } from "../model/inputs.js";
import { choose, type Line, pane, search, sorted, tree } from "../model/list.js";
import { compact, counted, grouped, size, visible } from "../text.js";
import type { Opened } from "../types.js";
import { Badge, SideTag } from "./controls.js";

const FEW = 10;
const WEIGHTS: Opened["format"][] = [
  "safetensors",
  "pytorch",
  "gguf",
  "onnx-model",
  "tflite",
  "executorch",
];

export function Back() {
  return (
    <button
      type="button"
      class="plain narrow"
      aria-label="Back to the list"
      onClick={() => {
        pane.value = "list";
      }}
    >
      ‹
    </button>
  );
}

export function Overview() {
  const [all, isComparing] = [files.value, files.value.length > 1];
  const unreadable = rows.value.filter(({ items }) => items.some((item) => item?.refusal));
  return (
    <div id="overview">
      <div class="title">
        <Back />
        <h2>Overview</h2>
      </div>
      <div class="facts">
        {all.map((file, side) => (
          <Facts key={side} file={file} side={isComparing ? side : undefined} />
        ))}
      </div>
      {unreadable.length > 0 && (
        <Folded title={`${counted(unreadable.length, "tensor")} can't be read`}>
          {unreadable.slice(0, 100).map(({ name }) => (
            <p key={name}>
              <button type="button" class="link" onClick={() => choose(name)}>
                {name}
              </button>
            </p>
          ))}
        </Folded>
      )}
      {all.some(({ notes }) => notes.length > 0) && (
        <Folded title="Notes on what is passed over">
          {all.flatMap(({ notes }, side) =>
            notes.map((note) => (
              <p key={side + note}>
                {isComparing && <SideTag side={side} />} {visible(note)}
              </p>
            )),
          )}
        </Folded>
      )}
      <Metadata sides={all.map(({ metadata }) => metadata)} changed={changedMetadata.value} />
      {isComparing ? <Changes /> : <Sizes />}
    </div>
  );
}

function Facts({ file: { origin, format, items }, side }: { file: Opened; side?: number }) {
  const readable = items.filter(({ refusal }) => !refusal);
  const sum = (key: "elements" | "bytes") =>
    readable.reduce((all, item) => all + (item[key] ?? 0), 0);
  // What can't be read, and strings, have no known size.
  const more = (isUnknown: boolean) => (isUnknown ? "+" : "");
  return (
    <section class="card">
      <h3>
        {side !== undefined && <SideTag side={side} />} {visible(describe(origin).name)}
      </h3>
      <small>
        {format} · {[...new Set(readable.map(typeOf))].join(", ")}
      </small>
      <dl>
        <div>
          <dt>tensors</dt>
          <dd>{grouped(items.length)}</dd>
        </div>
        <div title={grouped(sum("elements"))}>
          <dt>{WEIGHTS.includes(format) ? "parameters" : "elements"}</dt>
          <dd>
            {compact(sum("elements"))}
            {more(readable.length < items.length)}
          </dd>
        </div>
        <div>
          <dt>size</dt>
          <dd>
            {size(sum("bytes"))}
            {more(items.some(({ bytes }) => bytes === null))}
          </dd>
        </div>
      </dl>
    </section>
  );
}

function Folded({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <details>
      <summary>{title}</summary>
      <div>{children}</div>
    </details>
  );
}

export function Metadata({
  sides,
  changed = [],
}: {
  sides: [string, string][][];
  changed?: string[];
}) {
  const maps = sides.map((pairs) => new Map(pairs));
  const keys = [...new Set([...changed, ...sides.flat().map(([key]) => key)])];
  if (keys.length === 0) return null;
  const cut = (text = "–") => visible(text.slice(0, 2000)) + (text.length > 2000 ? "…" : "");
  return (
    <Folded
      title={`Metadata: ${counted(keys.length, "key")}${changed.length ? `, ${grouped(changed.length)} changed` : ""}`}
    >
      <table>
        {keys.slice(0, 1000).map((key, nth) => (
          <tr key={key} data-changed={nth < changed.length}>
            <th>{cut(key)}</th>
            {maps.map((map, side) => (
              <td key={side}>{cut(map.get(key))}</td>
            ))}
          </tr>
        ))}
      </table>
    </Folded>
  );
}

function Bars({
  all,
}: {
  all: { name: string; share: number; label: ComponentChildren; onClick(): void }[];
}) {
  return all.map(({ name, share, label, onClick }) => (
    <button type="button" class="plain share" key={name} onClick={onClick}>
      <span class="name">
        <bdi>{name}</bdi>
      </span>
      <span>
        <i style={{ width: `${100 * share}%` }} />
      </span>
      <span>{label}</span>
    </button>
  ));
}

/** The largest group is divided until the parts are enough to tell something. */
function Sizes() {
  const largestFirst = (lines: Line[]) => lines.toSorted((a, b) => b.bytes - a.bytes);
  let parts = largestFirst(tree.value);
  while (parts.length < FEW && parts[0]?.children)
    parts = largestFirst([...parts[0].children(), ...parts.slice(1)]);
  const bar = ({ prefix, rows, bytes }: Line) => ({
    name: prefix.slice(0, -1) || rows[0].name,
    share: bytes / (parts[0].bytes || 1),
    label: size(bytes),
    onClick: () => {
      if (prefix) [search.value, pane.value] = [prefix, "list"];
      else choose(rows[0].name);
    },
  });
  return (
    parts[0]?.bytes > 0 && (
      <section>
        <h3>Where the bytes go</h3>
        <Bars
          all={parts
            .filter(({ bytes }) => bytes > 0)
            .slice(0, FEW)
            .map(bar)}
        />
      </section>
    )
  );
}

function Changes() {
  if (comparing.phase.value === "running") return null;
  const top = sorted(
    rows.value.filter(({ index }) => outcomes.value[index].kind !== "same"),
    "error",
  ).slice(0, FEW);
  const errors = top.map(({ index }) => outcomes.value[index].difference?.relativeError ?? 0);
  const most = Math.max(...errors.filter(Number.isFinite)) || 1;
  const bars = top.map(({ name, index }, nth) => ({
    name,
    share: Math.min(errors[nth] / most, 1),
    label: <Badge outcome={outcomes.value[index]} />,
    onClick: () => choose(name),
  }));
  return (
    <section>
      <h3>{top.length > 0 ? "What changed most" : "Verdict"}</h3>
      <p>
        {verdict.value.text}
        {top.length > 0 && <small> An error is ‖B&nbsp;−&nbsp;A‖&nbsp;/&nbsp;‖A‖.</small>}
      </p>
      <Bars all={bars} />
    </section>
  );
}
