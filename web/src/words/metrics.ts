import type { Bound } from "../api/types";
import { amount, duration, percent } from "./numbers";

const SHARES = ["accuracy", "availability", "completeness"];
const ORDER = [...SHARES, "latency_ms", "security", "price", "energy", "bandwidth"];

export function isShare(metric: string): boolean {
  return SHARES.includes(metric);
}

export function metricName(metric: string): string {
  return capital(metric.replace(/_ms$/, ""));
}

export function metricValue(metric: string, value: number): string {
  if (isShare(metric)) return percent(value);
  if (metric === "latency_ms") return duration(value);
  return metric === "bandwidth" ? `${amount(value)}/s` : amount(value);
}

export function inMetricOrder<Value>(byMetric: Record<string, Value>): [string, Value][] {
  return Object.entries(byMetric).sort(([one], [other]) => ORDER.indexOf(one) - ORDER.indexOf(other));
}

export function boundText({ metric, limit, at_least, text }: Bound): string {
  const [strict, loose] = at_least ? ["above", "at least"] : ["below", "at most"];
  return `${text.includes("=") ? loose : strict} ${metricValue(metric, limit)}`;
}

export function capital(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The server writes a request's shares as fractions, and we say percentages everywhere else. Both are the language. */
export function withPercentages(request: string): string {
  const share = /\b((?:accuracy|availability|completeness) >=? )(0\.\d{1,4}|1)(?=,|$)/gm;
  return request.replace(/^ *require .*$/gm, (line) =>
    line.replace(share, (_, bound, value) => bound + percent(Number(value))),
  );
}
