import type { Escalation, Order } from "../../api/types";
import { amount, duration, percent } from "../../words/numbers";

export type Strategy = Escalation["strategy"];

/** A number that a strategy takes. It is typed `scale` times as large as it is sent. */
export type Parameter = {
  field: "share" | "after" | "interval_ms" | "most" | "rate";
  label: string;
  usual?: number;
  least: number;
  most?: number;
  scale?: number;
};

const SHARE: Parameter = {
  field: "share",
  label: "Share to shed, in %",
  usual: 50,
  least: 1,
  most: 100,
  scale: 100,
};

/** Those that lose nothing come first. */
export const STRATEGIES: Record<
  Strategy,
  { label: string; cost: string; parameters: Parameter[]; requestOnly?: true }
> = {
  defer: {
    label: "Defer to disk",
    cost: "Nothing is lost, but matches come late.",
    parameters: [{ field: "rate", label: "Readings replayed per second (optional)", least: 0 }],
  },
  forward: {
    label: "Forward to a peer",
    cost: "Nothing is lost. A peer must be set up.",
    parameters: [{ ...SHARE, label: "Share of its instances, in %", usual: 100 }],
    requestOnly: true,
  },
  replan: {
    label: "Use the lightest plan",
    cost: "Nothing is lost, and the bounds still hold.",
    parameters: [],
    requestOnly: true,
  },
  refuse: { label: "Refuse input", cost: "Senders get 429, and must send again.", parameters: [] },
  shed_semantic: { label: "Shed the least useful", cost: "Some matches may be lost.", parameters: [SHARE] },
  shed_probability: { label: "Shed at random", cost: "Matches will be lost.", parameters: [SHARE] },
  shed_count: {
    label: "Shed by count",
    cost: "Matches will be lost.",
    parameters: [{ field: "after", label: "Readings kept between shed ones", usual: 4, least: 1 }],
  },
  shed_interval: {
    label: "Shed by interval",
    cost: "Matches will be lost.",
    parameters: [
      { field: "interval_ms", label: "Interval, in ms", usual: 1000, least: 1 },
      { field: "most", label: "Readings kept per interval", usual: 50, least: 1 },
    ],
  },
};

export function settings({ share, after, interval_ms, most, order, rate, peer }: Order): string {
  const parts = [
    share != null && percent(Math.round(share * 100) / 100),
    after != null && `one after every ${amount(after)}`,
    most != null && interval_ms != null && `keeps ${amount(most)} in ${duration(interval_ms)}`,
    order?.replace("_", " "),
    peer && `to ${peer}`,
    rate != null && `replays ${amount(rate)} a second`,
  ];
  return parts.filter(Boolean).join(", ");
}
