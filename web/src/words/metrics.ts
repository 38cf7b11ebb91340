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
