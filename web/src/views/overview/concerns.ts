// How each kind of concern is worded and ranked, and where it is cured.

import type { Concern, Overview } from "../../api/types";
import { lookOf } from "../../parts/looks";
import type { Place } from "../../parts/PlaceLink";
import { listed, short } from "../../words/names";
import { amount, counted } from "../../words/numbers";
import { sentence } from "../../words/prose";

export type Kind = Concern["kind"];

type Wording = {
  /** `total` is how many concerns of the kind there are, of which `first` is the gravest. */
  headline: (total: number, first: Concern, overview: Overview) => string;
  /** What its subject is, to count those that are left out. */
  noun: string;
  /** Where all of the kind are seen and cured. */
  place?: Place;
};

export const are = (count: number, what: string) => `${counted(count, what)} ${count === 1 ? "is" : "are"}`;

const CLUSTER = { view: "cluster" };
const SET_ASIDE = { view: "set-aside" };
const SUBSCRIPTIONS = { view: "connections", query: { tab: "subscriptions" } };

const KINDS: Record<Kind, Wording> = {
  broker: { headline: () => "The cluster's broker cannot be reached", noun: "broker", place: CLUSTER },
  storage: { headline: () => "The data folder cannot be written", noun: "folder" },
  unassigned: {
    headline: (_, { count }) => `${are(count, "partition")} without a worker`,
    noun: "cluster",
    place: CLUSTER,
  },
  blind: {
    headline: (total) => `${are(total, "request")} blind`,
    noun: "request",
    place: { view: "requests" },
  },
  degraded: {
    headline: (total) => `${are(total, "request")} degraded`,
    noun: "request",
    place: { view: "requests" },
  },
  alarm: {
    headline: (_, { severity }, { alarms: { raised } }) =>
      raised === 1
        ? `1 ${severity} alarm is raised`
        : `${are(raised, "alarm")} raised, the worst of them ${severity}`,
    noun: "request",
    place: { view: "alarms", query: { state: "raised" } },
  },
  outputs: {
    headline: (_, { count }) =>
      count > 0 ? `Outputs are off, with ${counted(count, "message")} waiting` : "Outputs are off",
    noun: "switch",
    place: SUBSCRIPTIONS,
  },
  silent: { headline: (total) => `${are(total, "node")} silent`, noun: "node", place: CLUSTER },
  lagging: { headline: (total) => `${are(total, "node")} behind the readings`, noun: "node", place: CLUSTER },
  source: {
    headline: (total) => `${are(total, "source")} bringing no readings`,
    noun: "source",
    place: { view: "connections", query: { tab: "sources" } },
  },
  peer: { headline: (total) => `${are(total, "peer")} down`, noun: "peer" },
  subscription: {
    headline: (total) => `${are(total, "subscription")} not delivering`,
    noun: "subscription",
    place: SUBSCRIPTIONS,
  },
  refused: {
    headline: (total) => `${counted(total, "receiver has", "receivers have")} refused messages`,
    noun: "subscription",
    place: SUBSCRIPTIONS,
  },
  overload: {
    headline: (total, { subject }) => `Readings have been ${total > 1 ? "shed and refused" : subject}`,
    noun: "loss",
    place: { view: "load" },
  },
  acknowledged: {
    headline: (_, __, { alarms }) => `${are(alarms.acknowledged, "acknowledged alarm")} still active`,
    noun: "request",
    place: { view: "alarms", query: { state: "acknowledged" } },
  },
  retention: { headline: () => "History is being dropped for lack of space", noun: "limit" },
  down: {
    headline: (total) => `${are(total, "service")} down`,
    noun: "service",
    place: { view: "services", query: { status: "down" } },
  },
  faulty: {
    headline: (total) => `${are(total, "service")} faulty`,
    noun: "service",
    place: { view: "services", query: { status: "faulty" } },
  },
  unknown_device: {
    headline: (total) => `${are(total, "unknown device")} sending readings`,
    noun: "device",
    place: SET_ASIDE,
  },
  set_aside: { headline: () => "Readings have been set aside", noun: "origin", place: SET_ASIDE },
};

export function wordingOf(kind: Kind): Wording {
  return KINDS[kind];
}

/** A sensor that is down is not urgent in itself: if a request suffers, that is a concern of its own. */
export function isUrgent({ kind, severity }: Concern): boolean {
  return kind !== "down" && lookOf(kind === "alarm" && severity ? severity : kind).tone === "bad";
}

/** The server ranks by kind alone, which would put a degraded request before a critical alarm. */
export function worstFirst(attention: readonly Concern[]): Concern[] {
  return attention.toSorted((one, other) => Number(isUrgent(other)) - Number(isUrgent(one)));
}

/** Without workers or the broker, the states that the server gives are only the last that it knew. */
export function areStatesCurrent({ attention }: Overview): boolean {
  return !attention.some(({ kind }) => kind === "broker" || kind === "unassigned");
}

export function placeOf({ kind, subject, key }: Concern): Place | undefined {
  const { place } = KINDS[kind];
  if (kind === "blind" || kind === "degraded") return { view: "requests", subject, query: { key } };
  if (kind === "down" || kind === "faulty") return { view: "services", subject };
  if (place?.view === "alarms") return { ...place, query: { ...place.query, request: subject } };
  return place;
}

export function nameOf({ kind, subject, key }: Concern): string {
  if (kind === "overload") return "Load";
  if (kind === "outputs") return "Subscriptions";
  if (KINDS[kind].noun !== "request") return short(subject);
  return key ? `${subject} · ${short(key)}` : subject;
}

export function detailOf({ kind, count, detail, severity, awaited_by = [] }: Concern): string {
  const also = (text: string) => `${sentence(detail)} ${count > 0 ? text : ""}`;
  switch (kind) {
    case "down":
    case "faulty": {
      const needed = count > 0 ? `Still needed by ${counted(count, "plan")}. ` : "";
      const awaited = awaited_by.length > 0 ? `Its return may restore ${listed(awaited_by)}.` : "";
      return needed + awaited || "It is not in use now.";
    }
    case "alarm":
    case "acknowledged":
      // A summary is its author's text, so it is not reworded.
      return `${lookOf(severity ?? kind).word}: ${detail}`;
    case "outputs":
    case "subscription":
      return also(`${are(count, "message")} waiting.`);
    case "source":
      return also(`${are(count, "service")} cut off.`);
    case "refused":
      return `Its receiver has refused ${counted(count, "message")}, kept to be sent again.`;
    case "silent":
      return also("Its counts are missing from the totals under Load.");
    case "unknown_device":
    case "set_aside":
      return also(`${amount(count)} ${count === 1 ? "row was" : "rows were"} set aside.`);
    default:
      return sentence(detail);
  }
}
