// One tensor: its title, its controls, its views and the value at the cursor.

import { PACKING_KEYS } from "../../src/tables.js";
import { outcomes } from "../model/comparison.js";
import { look, lookAgain, sides } from "../model/current.js";
import { origins, type Row, reopen, typeOf } from "../model/files.js";
import { type Look, preferred } from "../model/look.js";
import { counted, grouped, listed, rounded, sentence, size, visible } from "../text.js";
import type { Item, Layer } from "../types.js";
import { Badge, Choice, Entry, Progress, Refused } from "./controls.js";
import { LAYERS, Legend } from "./Legend.js";
import { Back, Metadata } from "./Overview.js";
import { Plot } from "./Plot.js";
import { quoted, Table } from "./Table.js";

export function TensorPane({ row }: { row: Row }) {
  const [own, outcome] = [look.value, outcomes.value[row.index]];
  const item = sides.value.find(Boolean);
  const layers = row.items.every((one) => one && !one.refusal)
    ? [...new Set<Layer>(["a", "b", ...(own?.layers ?? [])])]
    : [];
  const isApplied = origins.value[0]?.common?.dequantize;
  const isPacked = row.items.some((one) =>
    one?.metadata.some(([key]) => PACKING_KEYS.includes(key)),
  );
  const choices: [Layer | "all", string][] = layers.map((layer) => [layer, LAYERS[layer]]);
  if (own && own.layers.length > 1) choices.unshift(["all", "Side by side"]);
  return (
    <div id="tensor">
      <div class="title">
        <Back />
        <h2 class="name" title={row.name}>
          <bdi>{row.name}</bdi>
        </h2>
        {outcome && <Badge outcome={outcome} />}
      </div>
      {item && (
        <p id="facts">
          {(isApplied || isPacked) && (
            <>
              <button type="button" class="link" onClick={() => reopen({ dequantize: !isApplied })}>
                {isApplied
                  ? "Scales are applied: undo"
                  : "Apply its scale and its marks of missing values"}
              </button>
              {" · "}
            </>
          )}
          {factsOf(item)}
        </p>
      )}
      {outcome && <Difference row={row} look={own} />}
      {row.items.map(
        (one, side) =>
          one?.refusal && <Refused key={side} refusal={one.refusal} onRemedy={reopen} />,
      )}
      <div class="bar">
        {choices.length > 0 && (
          <Choice
            label="What to show"
            all={choices}
            value={own?.shown.value.length === 1 ? own.shown.value[0] : "all"}
            onChoose={(layer) => {
              preferred.value = layer;
            }}
          />
        )}
        {own && <Controls look={own} />}
      </div>
      {own ? <Views key={own} look={own} /> : item && <p class="empty">It has no elements.</p>}
      <Metadata
        sides={row.items.filter((one) => one !== undefined).map(({ metadata }) => metadata)}
      />
    </div>
  );
}

function factsOf(item: Item): string {
  const axes = item.shape.map((length, axis) =>
    item.dimNames[axis] ? `${visible(item.dimNames[axis])}=${length}` : length,
  );
  const facts = [
    `${typeOf(item)} ${listed(axes)}`,
    counted(item.elements, "element"),
    item.bytes !== null && size(item.bytes),
  ];
  return [
    ...facts,
    item.quantization && "shown dequantized",
    item.dtype.startsWith("complex") && "colored by magnitude",
  ]
    .filter(Boolean)
    .join(" · ");
}

function Difference({ row, look }: { row: Row; look?: Look }) {
  const { kind, difference, remarks } = outcomes.value[row.index];
  const { count, notFinite, maxError, maxAt, message } = difference ?? {};
  const place = maxAt ?? difference?.element;
  const words = {
    added: "Only B has it",
    removed: "Only A has it",
    pending: "Not compared yet",
    uncompared: "Not compared",
  };
  const summary = count
    ? `${grouped(count)} of ${grouped(row.item.elements)} differ${notFinite ? `, ${grouped(notFinite)} by a NaN or an infinity` : ""}`
    : (message ?? words[kind as keyof typeof words] ?? "The stored numbers are equal");
  return (
    <p id="difference">
      {look && place && (
        <>
          <button type="button" class="link" onClick={() => look.goTo(place, true)}>
            {maxAt ? `Largest error ${rounded(maxError ?? 0, 3)}` : "First difference"} at{" "}
            {listed(place)}
          </button>
          {" · "}
        </>
      )}
      {[summary, ...remarks].join(" · ")}
    </p>
  );
}

function Controls({ look }: { look: Look }) {
  const [{ shape, dimNames }, axes, view] = [look.item, look.axes.value, look.view.value];
  const nameOf = (axis: number) => visible(dimNames[axis] ?? `axis ${axis}`);
  const free = [...shape.keys()].filter((axis) => shape[axis] > 1 && axis !== axes.channel);
  const roles = (["down", "across"] as const).filter(
    (role) => free.length > 1 && axes[role] !== undefined,
  );
  const isGrid = (own: string) => own === "heatmap" || own === "table";
  const swaps = free.length === 2 && roles.length === 2;
  const assign = (role: "down" | "across", axis: number) => {
    const other = role === "down" ? "across" : "down";
    look.show(view, {
      ...axes,
      [role]: axis,
      [other]: axes[other] === axis ? axes[role] : axes[other],
    });
  };
  return (
    <>
      {look.views.length > 1 && (
        <Choice
          label="View"
          all={look.views.toSorted().map((own) => [own, sentence(own)])}
          value={view}
          onChoose={(own) => look.show(own, [view, own].every(isGrid) ? axes : undefined)}
        />
      )}
      {swaps && (
        <button
          type="button"
          aria-label="Swap the axes"
          title="Swap the axes"
          onClick={() => assign("down", axes.across ?? 0)}
        >
          ⇄
        </button>
      )}
      {!swaps &&
        roles.map((role) => (
          <select
            key={role}
            aria-label={`The axis ${role}`}
            value={axes[role]}
            onChange={(event) => assign(role, Number(event.currentTarget.value))}
          >
            {free.map((axis) => (
              <option key={axis} value={axis}>
                {role === "down" ? "↓" : "→"} {nameOf(axis)}
              </option>
            ))}
          </select>
        ))}
      {free
        .filter((axis) => axis !== axes.down && axis !== axes.across)
        .map((axis) => (
          <label key={axis} class="slider">
            <span>{nameOf(axis)}</span>
            <input
              type="range"
              max={shape[axis] - 1}
              value={look.cursor.value[axis]}
              onInput={(event) =>
                look.goTo(look.cursor.value.with(axis, event.currentTarget.valueAsNumber))
              }
            />
            <output style={{ width: `${String(shape[axis]).length}ch` }}>
              {look.cursor.value[axis]}
            </output>
          </label>
        ))}
    </>
  );
}

function Views({ look }: { look: Look }) {
  const { shown, view, viewport, isWhole } = look;
  return (
    <>
      {!isWhole.value && (
        <p id="part">
          <button
            type="button"
            class="link"
            onClick={() => {
              isWhole.value = true;
            }}
          >
            Read all {size(look.bytes)}
          </button>
          {" · "}Only{" "}
          {listed(
            look.scope.value.map(([start, end]) => (end - start > 1 ? `${start}:${end}` : start)),
          )}{" "}
          is read and measured.
        </p>
      )}
      <div id="views">
        {shown.value.map((layer) => (
          <figure key={layer} data-layer={layer}>
            {shown.value.length > 1 && <figcaption>{LAYERS[layer]}</figcaption>}
            {view.value === "table" ? (
              <Table look={look} layer={layer} />
            ) : (
              <Plot look={look} layer={layer} />
            )}
          </figure>
        ))}
        <Status look={look} />
      </div>
      <div id="cursor">
        <Reading look={look} />
        {look.item.shape.length > 0 && <GoTo look={look} />}
        {view.value !== "table" && (
          <fieldset class="choice" aria-label="Zoom">
            <button type="button" aria-label="Zoom out" onClick={() => viewport.move(1 / 2)}>
              −
            </button>
            <button type="button" aria-label="Zoom in" onClick={() => viewport.move(2)}>
              +
            </button>
            <button type="button" onClick={() => viewport.reset()}>
              Fit
            </button>
          </fieldset>
        )}
      </div>
      <Legend look={look} />
    </>
  );
}

function Status({ look }: { look: Look }) {
  const { phase, refusal } = look.questions.task;
  if (phase.value === "running")
    return (
      <div class="card status late">
        <Progress task={look.questions.task} label="Reading" onStop={() => look.questions.stop()} />
      </div>
    );
  if (phase.value !== "stopped" && phase.value !== "failed") return null;
  return (
    <div class="card status">
      {refusal.value ? <Refused refusal={refusal.value} onRemedy={reopen} /> : "Stopped."}
      <button type="button" onClick={lookAgain}>
        Read again
      </button>
    </div>
  );
}

/** The index and the value arrive together, so they always belong together. */
function Reading({ look }: { look: Look }) {
  const { question, answer } = look.reading.value ?? {};
  return (
    <output id="value">
      {answer && (
        <span>
          {listed(answer.index.map((at, axis) => (axis === question?.channel ? ":" : at)))}
        </span>
      )}
      {look.layers.map((layer) => {
        const texts = answer?.texts[layer]?.map((text) => quoted(look, layer, text));
        const value = texts && (texts.length > 1 ? listed(texts) : texts[0]);
        return (
          value && (
            <span key={layer}>
              {" "}
              <small>{look.layers.length > 1 ? LAYERS[layer] : "="}</small> <b>{value}</b>
            </span>
          )
        );
      })}
    </output>
  );
}

function GoTo({ look }: { look: Look }) {
  const { shape } = look.item;
  const go = (text: string, form: HTMLFormElement) => {
    const given = text
      .split(/[\s,[\]()]+/)
      .filter(Boolean)
      .map(Number);
    const index = given.map((at, axis) => (at < 0 ? at + shape[axis] : at));
    if (
      index.length === shape.length &&
      index.every((at, axis) => Number.isInteger(at) && at >= 0 && at < shape[axis])
    )
      return look.goTo(index, true);
    form
      .querySelector("input")
      ?.setCustomValidity(`Give an index within the shape ${listed(shape)}.`);
    form.reportValidity();
  };
  return (
    <Entry action="Go" onEnter={go}>
      <input
        id="index"
        name="text"
        aria-label="Go to an index"
        autocomplete="off"
        placeholder={shape.map(() => 0).join(", ")}
        onInput={(event) => event.currentTarget.setCustomValidity("")}
      />
    </Entry>
  );
}
