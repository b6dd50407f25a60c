// The dialog that converts and saves.

import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { download, saved, saving, WRITABLE } from "../model/download.js";
import { files } from "../model/files.js";
import { describe } from "../model/inputs.js";
import { chosen, found, search } from "../model/list.js";
import { counted, sentence, size, visible } from "../text.js";
import type { Item, Options } from "../types.js";
import { Dialog, labelOf, Progress, Refused } from "./controls.js";

const HOLDS_ALL = "arrow-tensor";

export function Download({ onClose }: { onClose(): void }) {
  const choice = useSignal({ side: "0", scope: "all", format: "safetensors" });
  const remedies = useSignal<Options>({});
  useEffect(() => () => saving.end("idle"), []);
  const { side, format } = choice.value;
  const file = files.value[Number(side)];
  const [one, some] = [
    chosen.value ? [chosen.value] : [],
    search.value.trim() ? found.value : [],
  ].map((rows) =>
    rows.map(({ items }) => items[Number(side)]).filter((item) => item !== undefined),
  );
  const scopes: Record<string, Item[]> = { one, some };
  const scope = scopes[choice.value.scope]?.length ? choice.value.scope : "all";
  const start = (more: Options = {}) => {
    remedies.value = { ...remedies.value, ...more };
    download(file, scopes[scope], choice.value.format, remedies.value);
  };
  const kind = saving.refusal.value?.kind;
  const isTheFormats =
    format !== HOLDS_ALL && (kind === "WouldLoseData" || kind === "LimitExceeded");
  const takeOtherFormat = () => {
    [choice.value, remedies.value] = [{ ...choice.value, format: HOLDS_ALL }, {}];
    start();
  };
  const field = (key: keyof typeof choice.value, label: string, all: (string[] | false)[]) => (
    <label class="field">
      {label}
      <select
        id={key}
        value={{ side, scope, format }[key]}
        onChange={({ currentTarget }) => {
          choice.value = { ...choice.value, [key]: currentTarget.value };
          remedies.value = {};
          saving.end("idle");
        }}
      >
        {all.map(
          (own) =>
            own && (
              <option key={own[0]} value={own[0]}>
                {own[1]}
              </option>
            ),
        )}
      </select>
    </label>
  );
  const phase = saving.phase.value;
  const applied = Object.entries(remedies.value).map(
    ([option, value]) => `${labelOf(option)}${value === true ? "" : ` ${value}`}.`,
  );
  return (
    <Dialog title="Download" onClose={onClose}>
      {files.value.length > 1 &&
        field(
          "side",
          "From",
          files.value.map(({ origin }, own) => [
            String(own),
            `${"AB"[own]}: ${visible(describe(origin).name)}`,
          ]),
        )}
      {field("scope", "Tensors", [
        ["all", `All: ${counted(file.items.length, "tensor")}`],
        some.length > 0 && ["some", `What the search finds: ${counted(some.length, "tensor")}`],
        one.length > 0 && ["one", `Only ${chosen.value?.name}`],
      ])}
      {field(
        "format",
        "Format",
        WRITABLE.map(({ name }) => [name, name]),
      )}
      <button type="button" class="primary" id="save" onClick={() => start()}>
        Download
      </button>
      <div id="saving" role="status">
        {applied.length > 0 && <small>You chose: {applied.join(" ")}</small>}
        {phase === "running" && (
          <Progress task={saving} label="Converting" onStop={() => saving.end("stopped")} />
        )}
        {phase === "stopped" && <p>Stopped. Nothing was saved.</p>}
        {saving.refusal.value && <Refused refusal={saving.refusal.value} onRemedy={start} />}
        {isTheFormats && (
          <button type="button" onClick={takeOtherFormat}>
            Use {HOLDS_ALL}, which holds any tensors
          </button>
        )}
        {phase === "done" && saved.value && (
          <>
            <p>
              <a href={saved.value.url} download={saved.value.name}>
                {saved.value.name}
              </a>{" "}
              is ready: {size(saved.value.bytes)}.
            </p>
            {saved.value.notes.map((note) => (
              <small key={note}>{sentence(visible(note))}.</small>
            ))}
          </>
        )}
      </div>
    </Dialog>
  );
}
