import type { Scalar } from "../api/types";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const fine = new Intl.NumberFormat("en", { maximumSignificantDigits: 10, useGrouping: false });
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

export function percent(value: number): string {
  return share.format(value);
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
  return ms < 60_000 ? `${amount(ms / 1000)} s` : age(ms);
}

export function age(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800
    ? `${Math.floor(seconds / 3600)} h`
    : `${whole.format(Math.floor(seconds / 86_400))} days`;
}

export function scalar(value: Scalar | undefined): string {
  return typeof value === "number" ? fine.format(value) : String(value ?? "unknown");
}
