// The page's frame: its header, its drops and its notices.

import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { compare, comparing, verdict } from "../model/comparison.js";
import { attempt, close, files, open, opening } from "../model/files.js";
import { describe, dropped } from "../model/inputs.js";
import { choose, chosen, pane } from "../model/list.js";
import { visible } from "../text.js";
import { Dialog, Progress, Refused, SideTag } from "./controls.js";
import { Download } from "./Download.js";
import { List } from "./List.js";
import { Chooser, Welcome } from "./Opening.js";
import { Overview } from "./Overview.js";
import { TensorPane } from "./TensorPane.js";

export function App() {
  const dialog = useSignal<0 | 1 | "download" | undefined>(undefined);
  const show = (own?: 0 | 1 | "download") => () => {
    dialog.value = own;
  };
  const all = files.value;
  useEffect(() => {
    document.title = [
      ...all.map(({ origin }) => visible(describe(origin).name)),
      "tensorwire",
    ].join(" · ");
  }, [all]);
  return (
    <>
      {all.length === 0 ? (
        <Welcome />
      ) : (
        <>
          <header>
            <h1>tensorwire</h1>
            <div class="inputs">
              {all.map(({ origin }, side) => (
                <div class="input" key={side}>
                  <button type="button" title="Open another" onClick={show(side ? 1 : 0)}>
                    {all.length > 1 && <SideTag side={side} />}
                    <span>
                      <b>{visible(describe(origin).name)}</b>
                      <small>{visible(describe(origin).place)}</small>
                    </span>
                  </button>
                  <button
                    type="button"
                    aria-label={`Close ${"AB"[side]}`}
                    onClick={() => close(side)}
                  >
                    ×
                  </button>
                </div>
              ))}
              {all.length === 1 && (
                <button type="button" onClick={show(1)}>
                  Compare…
                </button>
              )}
            </div>
            <button type="button" class="primary" aria-label="Download" onClick={show("download")}>
              <span class="wide">Download…</span>
              <span class="narrow">↓</span>
            </button>
          </header>
          {all.length > 1 && <Verdict />}
          <div class="panes" data-pane={pane.value}>
            <List />
            <main>{chosen.value ? <TensorPane row={chosen.value} /> : <Overview />}</main>
          </div>
        </>
      )}
      {dialog.value === "download" && <Download onClose={show()} />}
      {typeof dialog.value === "number" && (
        <Dialog title={dialog.value ? "Compare with" : "Open"} onClose={show()}>
          <Chooser side={dialog.value} onChosen={show()} />
        </Dialog>
      )}
      <Notice />
      <Drops onDrop={show()} />
    </>
  );
}

function Verdict() {
  const [{ tone, text }, phase] = [verdict.value, comparing.phase.value];
  return (
    <div id="verdict" data-tone={tone}>
      <button type="button" class="plain" title={text} onClick={() => choose()}>
        <span role="status" aria-busy={tone === "busy"}>
          {text}
        </span>
      </button>
      {phase === "running" && (
        <button type="button" onClick={() => comparing.end("stopped")}>
          Stop
        </button>
      )}
      {(phase === "stopped" || phase === "failed") && (
        <button type="button" onClick={compare}>
          Compare again
        </button>
      )}
    </div>
  );
}

/** An opening lies over the page, so that nothing moves for it. */
function Notice() {
  const [own, refusal] = [attempt.value, opening.refusal.value];
  if (!own || !(refusal || opening.phase.value === "running")) return null;
  const { name, retry } = own;
  return (
    <div id="notice" class={refusal ? "card" : "card late"}>
      {refusal ? (
        <>
          <Refused refusal={refusal} onRemedy={retry} />
          <button
            type="button"
            class="plain"
            aria-label="Dismiss"
            onClick={() => opening.end("idle")}
          >
            ×
          </button>
        </>
      ) : (
        <Progress
          task={opening}
          label={`Opening ${visible(name)}`}
          onStop={() => opening.end("stopped")}
        />
      )}
    </div>
  );
}

/** Anything can be dropped anywhere. With an input open, the right half of the window compares. */
function Drops({ onDrop }: { onDrop(): void }) {
  const over = useSignal<number | undefined>(undefined);
  useEffect(() => {
    const sideAt = (event: DragEvent) =>
      Number(files.value.length > 0 && event.clientX > innerWidth / 2);
    const listen = (event: DragEvent) => {
      const data = event.dataTransfer;
      if (!data?.types.some((type) => type === "Files" || type === "text/uri-list")) return;
      event.preventDefault();
      const isOver =
        event.type === "dragover" || (event.type === "dragleave" && event.relatedTarget);
      over.value = isOver ? sideAt(event) : undefined;
      if (event.type !== "drop") return;
      open(sideAt(event), () => dropped(data));
      onDrop();
    };
    for (const type of ["dragover", "dragleave", "drop"] as const) addEventListener(type, listen);
  }, []);
  if (over.value === undefined) return null;
  return (
    <div id="drops">
      {["Drop to open", "Drop to compare"]
        .slice(0, files.value.length ? 2 : 1)
        .map((label, side) => (
          <p key={label} data-over={over.value === side}>
            {label}
          </p>
        ))}
    </div>
  );
}
