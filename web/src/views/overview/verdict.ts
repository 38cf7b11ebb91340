import type { Overview } from "../../api/types";
import { amount, counted } from "../../words/numbers";

const total = (counts: Record<string, number>) =>
  Object.values(counts).reduce((sum, count) => sum + count, 0);
const are = (count: number, what: string) => `${counted(count, what)} ${count === 1 ? "is" : "are"}`;

/** The one sentence to read first: the worst that is so. */
export function verdict(overview: Overview) {
  const [requests, services] = [total(overview.requests), total(overview.services)];
  const [state, headline] = worst(overview, requests);
  const { ok } = overview.requests;
  const lead = [
    // Without workers or the broker, the requests' states are only the last that were known.
    requests > 0 &&
      !["ok", "broker", "unassigned"].includes(state ?? "") &&
      `${amount(ok)} of ${are(requests, "request")} within bounds.`,
    services > 0 && `${amount(overview.services.up)} of ${are(services, "service")} up.`,
    state === "ok" &&
      overview.services.down + overview.services.faulty > 0 &&
      "The plans do without the others.",
    requests === 0 && "Three steps lead to a first match.",
  ];
  return { state, headline, lead: lead.filter(Boolean).join(" "), requests, services };
}

function worst(
  { requests: { blind, degraded }, alarms, attention }: Overview,
  requests: number,
): [string | undefined, string] {
  const [first] = attention;
  if (first?.kind === "broker") return ["broker", "The cluster's broker cannot be reached"];
  if (first?.kind === "storage") return ["storage", "The data folder cannot be written"];
  if (first?.kind === "unassigned")
    return ["unassigned", `${are(first.count, "partition")} without a worker`];
  if (blind > 0) return ["blind", `${are(blind, "request")} blind`];
  if (degraded > 0) return ["degraded", `${are(degraded, "request")} degraded`];
  if (alarms.raised > 0) return ["alarm", `${are(alarms.raised, "alarm")} raised`];
  if (requests === 0) return [undefined, "Nothing is being detected yet"];
  return [
    "ok",
    requests === 1
      ? "The request is within its bounds"
      : `All ${amount(requests)} requests are within their bounds`,
  ];
}
