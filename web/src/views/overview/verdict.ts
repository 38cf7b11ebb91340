import type { Overview } from "../../api/types";
import { lookOf } from "../../parts/looks";
import { listed } from "../../words/names";
import { amount, counted } from "../../words/numbers";
import { are, areStatesCurrent, isUrgent, wordingOf, worstFirst } from "./concerns";

/** All that the verdict rests on. `escalations` counts those that run, and is undefined if that is not known. */
export type Situation = { overview: Overview; online: boolean; escalations: number | undefined };

const HIDDEN: Record<string, string> = {
  alarms: "all alarms",
  requests: "all requests",
  services: "all services",
  installation: "connections and load",
};
const either = new Intl.ListFormat("en-GB", { type: "disjunction" });

const share = (part: number, whole: number, what: string) =>
  `${amount(part)} of ${counted(whole, what)} ${part === 1 || whole === 1 ? "is" : "are"}`;

export const total = (counts: Record<string, number>) =>
  Object.values(counts).reduce((sum, count) => sum + count, 0);

/** The worst that is so: its look, and the one sentence to read first. It is `ok` only if all is known. */
export function verdict({ overview, online, escalations }: Situation): { state?: string; headline: string } {
  if (!online) return { state: "unknown", headline: "The present state is unknown" };
  const { attention, omitted, hidden } = overview;
  const [first] = worstFirst(attention);
  if (first) {
    const { kind } = first;
    const alike = attention.filter((concern) => concern.kind === kind).length + (omitted[kind] ?? 0);
    const state = isUrgent(first) || lookOf(kind).tone === "warn" ? kind : "degraded";
    return { state, headline: wordingOf(kind).headline(alike, first, overview) };
  }
  if (escalations) return { state: "escalation", headline: `${are(escalations, "escalation")} running` };
  if (hidden.length > 0) return { state: "unknown", headline: "No fault shows in what your token covers" };
  const requests = total(overview.requests);
  if (requests === 0) return { headline: "Nothing is being detected yet" };
  return {
    state: escalations === undefined ? "unknown" : "ok",
    headline:
      requests === 1
        ? "The request is within its bounds"
        : `All ${amount(requests)} requests are within their bounds`,
  };
}

/** The counts that go under the headline, and what they lack. `unheard` is undefined until it is known. */
export function lead(situation: Situation, unheard: number | undefined): string {
  const { overview, online } = situation;
  if (!online) return "This page shows the last known state.";
  if (!areStatesCurrent(overview)) return "Until that is fixed, the states of requests are not known.";
  const [requests, services, alarms] = [
    total(overview.requests),
    total(overview.services),
    total(overview.alarms),
  ];
  const silent = overview.attention.filter(({ kind }) => kind === "silent").map(({ subject }) => subject);
  return [
    requests > 0 &&
      verdict(situation).state !== "ok" &&
      `${share(overview.requests.ok, requests, "request")} within bounds.`,
    services > 0 &&
      unheard !== undefined &&
      `${share(Math.max(0, overview.services.up - unheard), services, "service")} up.`,
    unheard && `${amount(unheard)} ${unheard === 1 ? "has" : "have"} sent no reading yet.`,
    alarms > 0 && `${counted(alarms, "alarm is", "alarms are")} active.`,
    silent.length > 0 && `The totals under Load lack the counts of ${listed(silent)}.`,
    unseen(overview),
    isNew(overview) && "Four steps lead to a first alarm.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** Says what the token cannot see, if anything. */
export function unseen({ hidden }: Overview): string | undefined {
  if (hidden.length === 0) return undefined;
  return `Your token does not cover ${either.format(hidden.map((what) => HIDDEN[what] ?? what))}.`;
}

export function isNew({ requests, hidden }: Overview): boolean {
  return total(requests) === 0 && hidden.length === 0;
}
