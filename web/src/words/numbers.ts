import type { Scalar } from "../api/types";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const fine = new Intl.NumberFormat("en", { maximumSignificantDigits: 10, useGrouping: false });
const measure = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 5,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
  useGrouping: false,
});
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const share = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 2 });

/** Three digits, or all those before the point. */
export function amount(value: number): string {
  return (Math.abs(value) >= 100 ? whole : rough).format(value);
}

export function compact(value: number): string {
  return Math.abs(value) < 10_000 ? fine.format(value) : short.format(value);
}

export function significant(value: number, digits: number): number {
  return Number(value.toPrecision(digits));
}

/** What falls short of the whole is never rounded up to it. */
export function percent(value: number): string {
  return share.format(value < 1 ? Math.min(value, 0.9999) : value);
}

/** With one decimal always, for a column. */
export function evenPercent(value: number): string {
  return `${(Math.floor(value * 1000 + 1e-6) / 10).toFixed(1)}%`;
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${whole.format(count)} ${count === 1 ? one : many}`;
}

export function duration(ms: number): string {
  if (ms > 0 && ms < 1) return `${amount(ms * 1000)} µs`;
  if (ms < 1000) return `${amount(ms)} ms`;
  return ms < 60_000 ? `${amount(ms / 1000)} s` : inTwoUnits(Math.round(ms / 1000));
}

/** From ten minutes on, its seconds would only flicker. */
export function age(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  return inTwoUnits(seconds < 600 ? seconds : seconds - (seconds % 60));
}

/** One unit alone could hide nearly half of the time. */
function inTwoUnits(seconds: number): string {
  const both = (count: number, ratio: number, large: string, small: string) =>
    `${whole.format(Math.floor(count / ratio))} ${large}${count % ratio ? ` ${count % ratio} ${small}` : ""}`;
  if (seconds < 3600) return both(seconds, 60, "min", "s");
  const minutes = Math.round(seconds / 60);
  return minutes < 48 * 60 ? both(minutes, 60, "h", "min") : both(Math.round(minutes / 60), 24, "days", "h");
}

/** Five digits, or two decimals if that is more, so that a meter's total keeps its last digits. */
export function scalar(value: Scalar | undefined): string {
  return typeof value === "number" ? measure.format(value) : String(value ?? "unknown");
}

export function precise(value: number): string {
  return fine.format(value);
}
