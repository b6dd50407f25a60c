// Small parts that several others use.

import type { ComponentChildren, RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { DTYPES, FORMATS, OPTIONS } from "../../src/tables.js";
import type { Outcome } from "../model/comparison.js";
import type { Task } from "../model/lane.js";
import { sentence, short, size, visible } from "../text.js";
import type { Options, Refusal } from "../types.js";

/** The words for the options that get past a refusal. Any other goes by its name. */
const REMEDIES: Record<string, string> = {
  cast: "Cast to",
  concat: "Join those of one name",
  dropDimNames: "Leave out the axis names",
  dropMetadata: "Leave out the metadata",
  dropNulls: "Drop the rows with nulls",
  fillNull: "Fill the nulls with",
  from: "Read it as",
  inputDtype: "Its dtype is",
  ragged: "Read a tensor for each row",
  round: "Round to the nearest",
  saturate: "Take the nearest finite value",
  schema: "Add its schema",
  sizePrefixed: "Read messages in a row",
  skipUnsupported: "Leave out what can't be read",
};
/** These choose or name tensors, which other controls do, or have no meaning in a browser. */
const UNOFFERED = ["select", "only", "rename", "fuse", "slice", "axis", "followLinks", "to"];

export function labelOf(option: string): string {
  return (
    REMEDIES[option] ?? sentence(option.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`))
  );
}

export function Refused({
  refusal,
  onRemedy,
}: {
  refusal: Refusal;
  onRemedy?(options: Options): void;
}) {
  return (
    <div class="refusal" role="alert">
      <p>{visible(refusal.reason)}</p>
      {onRemedy &&
        refusal.remedies
          .filter(({ option }) => !UNOFFERED.includes(option))
          .map((remedy) => (
            <Remedy
              key={remedy.option}
              {...remedy}
              apply={(value) => onRemedy({ [remedy.option]: value })}
            />
          ))}
    </div>
  );
}

function Remedy({
  option,
  value,
  apply,
}: {
  option: string;
  value: string;
  apply(value: unknown): void;
}) {
  const [label, known] = [labelOf(option), OPTIONS.find(({ name }) => name === option)];
  if (option === "schema") return <FileButton label={label} onFiles={apply} />;
  if (known?.kind === "Flag" || /^[^|]+$/.test(value))
    return (
      <button type="button" onClick={() => apply(value || true)}>
        {`${label} ${value}`.trim()}
      </button>
    );
  const listed =
    option === "from"
      ? FORMATS.map(({ name }) => name)
      : known?.value === "DTYPE"
        ? Object.keys(DTYPES)
        : known?.choices;
  return (
    <Entry label={label} action="Apply" onEnter={apply}>
      {listed?.length ? (
        <select name="text" aria-label={label}>
          {listed.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      ) : (
        <input name="text" aria-label={label} required />
      )}
    </Entry>
  );
}

/** A form with one field, which is named `text`. */
export function Entry(props: {
  label?: string;
  action: string;
  onEnter(text: string, form: HTMLFormElement): void;
  children: ComponentChildren;
}) {
  return (
    <form
      class="entry"
      onSubmit={(event) => {
        event.preventDefault();
        props.onEnter(
          String(new FormData(event.currentTarget).get("text")).trim(),
          event.currentTarget,
        );
      }}
    >
      {props.label}
      {props.children}
      <button type="submit">{props.action}</button>
    </form>
  );
}

export function FileButton(props: {
  label: string;
  isFolder?: boolean;
  isPrimary?: boolean;
  onFiles(files: File[]): void;
}) {
  return (
    <label class={props.isPrimary ? "button primary" : "button"}>
      {props.label}
      <input
        type="file"
        multiple
        {...(props.isFolder && { webkitdirectory: true })}
        onChange={({ currentTarget }) => {
          const files = [...(currentTarget.files ?? [])];
          // Choosing the same file again must be a change too.
          currentTarget.value = "";
          if (files.length > 0) props.onFiles(files);
        }}
      />
    </label>
  );
}

export function Choice<T extends string>(props: {
  label: string;
  all: [T, string][];
  value: T;
  onChoose(value: T): void;
}) {
  return (
    <fieldset class="choice" aria-label={props.label}>
      {props.all.map(([value, label]) => (
        <button
          type="button"
          key={value}
          aria-pressed={value === props.value}
          onClick={() => props.onChoose(value)}
        >
          {label}
        </button>
      ))}
    </fieldset>
  );
}

export function Dialog({
  title,
  onClose,
  children,
}: {
  title: string;
  onClose(): void;
  children: ComponentChildren;
}) {
  const own = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => own.current?.showModal(), []);
  return (
    <dialog ref={own} class="card" aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      {children}
      <button
        type="button"
        class="plain close"
        aria-label="Close"
        onClick={() => own.current?.close()}
      >
        ×
      </button>
    </dialog>
  );
}

export function Progress({ task, label, onStop }: { task: Task; label: string; onStop(): void }) {
  return (
    <div class="progress">
      <span>
        {label}…{task.bytes.value > 0 && ` ${size(task.bytes.value)}`}
      </span>
      <button type="button" onClick={onStop}>
        Stop
      </button>
    </div>
  );
}

export function SideTag({ side }: { side: number }) {
  return (
    <i class="tag" data-side={side}>
      {"AB"[side]}
    </i>
  );
}

/** A tensor's relative error, or in a word how else it differs. */
export function Badge({ outcome: { kind, difference } }: { outcome: Outcome }) {
  const error = difference?.relativeError;
  const words =
    { uncompared: "not compared", relabeled: "same stored numbers", same: "equal", pending: "" }[
      kind as string
    ] ?? kind;
  const percent =
    typeof error === "number" &&
    error > 0 &&
    (Number.isFinite(error) ? `${short(100 * error, 2)}%` : "was zeros");
  const text = difference?.notFinite
    ? "NaN or inf"
    : percent || (difference?.message.startsWith("shape") ? "other shape" : words);
  return (
    <span class="badge" data-kind={kind} title={percent ? "‖B − A‖ / ‖A‖" : undefined}>
      {text}
    </span>
  );
}

/** Calls `take` with an element's size, and again whenever that changes. */
export function useSize(
  element: RefObject<HTMLElement | null>,
  take: (width: number, height: number) => void,
): void {
  useLayoutEffect(() => {
    const own = element.current as HTMLElement;
    const observer = new ResizeObserver(() => take(own.clientWidth, own.clientHeight));
    take(own.clientWidth, own.clientHeight);
    observer.observe(own);
    return () => observer.disconnect();
  }, []);
}
