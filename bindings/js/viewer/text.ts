// Numbers and names as people read them.

/** Control characters would hide or reorder the text around them. */
export function visible(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (one) => `\\u{${one.codePointAt(0)?.toString(16)}}`,
  );
}

const [grouped, compact] = [{}, { notation: "compact", maximumSignificantDigits: 3 } as const].map(
  (options) => new Intl.NumberFormat("en", options).format,
);

export { compact, grouped };

export function counted(count: number, noun: string): string {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function size(bytes: number): string {
  const unit = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  const number = bytes / 1024 ** unit;
  return `${number.toFixed(unit && number < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

/** A number in so many digits, without a sign of rounding. */
export function short(value: number, digits = 3): string {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  const near = Number(value.toPrecision(digits));
  const isPlain = near === 0 || (Math.abs(near) >= 1e-3 && Math.abs(near) < 1e6);
  return isPlain ? String(near) : near.toExponential().replace("+", "");
}

/** As `short`, but a number that has lost digits says so. */
export function rounded(value: number, digits = 4): string {
  if (Number.isInteger(value) && Math.abs(value) < 1e7) return String(value);
  const text = short(value, digits);
  return Number.isFinite(value) && Number(text) !== value ? `≈\u2009${text}` : text;
}

/** The digits that all numbers of a range have in common, and that therefore tell nothing. */
export function commonDigits(low: number, high: number): number {
  const ratio = Math.max(-low, high) / (high - low);
  return ratio > 1 && low < high ? Math.floor(Math.log10(ratio)) : 0;
}

export function listed(parts: readonly unknown[]): string {
  return `[${parts.join(", ")}]`;
}

export function sentence(text: string): string {
  return text[0].toUpperCase() + text.slice(1);
}
