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

/** A refusal. Its message says what is wrong and where, and which option would get past it. */
export class TensorwireError extends Error {
  override readonly name = "TensorwireError";
  readonly kind: ErrorKind;

  constructor(kind: ErrorKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

export function check(condition: unknown, otherwise: string): asserts condition {
  if (!condition) throw new TensorwireError("InvalidArgument", otherwise);
}

/** A string that is valid Unicode. An encoder would change any other in silence. */
export function wellFormed(text: string): string {
  check(!/\p{Surrogate}/u.test(text), "a string has half of a surrogate pair");
  return text;
}
