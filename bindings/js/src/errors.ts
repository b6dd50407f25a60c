export type ErrorKind =
  | "Truncated"
  | "Malformed"
  | "Unsupported"
  | "TypeMismatch"
  | "WouldLoseData"
  | "LimitExceeded"
  | "OutOfMemory"
  | "InvalidArgument"
  | "Io"
  | "Internal";

/** An option that would get past a refusal. Its value is empty unless one is advised. */
export interface Remedy {
  option: string;
  value: string;
}

/** A refusal. Its message says what is wrong and where, and which option would get past it. */
export class TensorwireError extends Error {
  override readonly name = "TensorwireError";
  readonly kind: ErrorKind;
  /** The byte of the input or of the stream at which the fault lies, if it lies at one. */
  readonly offset: number | null;
  /** The message without its advice, which the remedies have. */
  readonly reason: string;
  readonly remedies: readonly Remedy[];

  constructor(
    kind: ErrorKind,
    message: string,
    options?: ErrorOptions & { offset?: number | null; reason?: string; remedies?: Remedy[] },
  ) {
    super(message, options);
    this.kind = kind;
    this.offset = options?.offset ?? null;
    this.reason = options?.reason ?? message;
    this.remedies = options?.remedies ?? [];
  }
}

/** A message that is costly to make is given as a function. */
export function check(condition: unknown, otherwise: string | (() => string)): asserts condition {
  if (condition) return;
  throw new TensorwireError(
    "InvalidArgument",
    typeof otherwise === "string" ? otherwise : otherwise(),
  );
}

/** A string that is valid Unicode. An encoder would change any other in silence. */
export function wellFormed(text: string): string {
  check(!/\p{Surrogate}/u.test(text), "a string has half of a surrogate pair");
  return text;
}

/** A mistyped key would be passed over in silence. */
export function checkKeys(given: object, known: readonly string[]): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  check(unknown === undefined, () => `there is no option ${JSON.stringify(unknown)}`);
}
