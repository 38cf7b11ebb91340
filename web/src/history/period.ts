// The period that a view shows, which is kept in the address as `period`, or as `from` and `to`.

import { useMemo, useState } from "preact/hooks";
import { amend } from "../shell/address";
import { useOverview } from "../shell/session";

const HOUR_MS = 3_600_000;

export const PRESETS = [
  { name: "1h", label: "1 h", ms: HOUR_MS },
  { name: "1d", label: "1 day", ms: 24 * HOUR_MS },
  { name: "7d", label: "7 days", ms: 7 * 24 * HOUR_MS },
  { name: "30d", label: "30 days", ms: 30 * 24 * HOUR_MS },
] as const;

type Preset = (typeof PRESETS)[number];

/** In RFC 3339. It includes `from`, and not `to`. */
export type Period = { from: string; to: string };

export type Chosen = {
  /** It keeps its identity until another is chosen or it is renewed. */
  period: Period;
  /** None if the address gives both ends. */
  preset?: Preset;
  renew: () => void;
};

export function between(fromMs: number, toMs: number): Period {
  return { from: new Date(fromMs).toISOString(), to: new Date(toMs).toISOString() };
}

/** A preset ends when it is chosen or renewed, by the server's clock, so that rows hold still while they are read. */
export function usePeriod(query: URLSearchParams, usual: Preset["name"]): Chosen {
  const now = Date.parse(useOverview().time);
  const [renewals, setRenewals] = useState(0);
  const [from, to] = endsIn(query) ?? [];
  const named = (name: string | null) => PRESETS.find((preset) => preset.name === name);
  const preset = from === undefined ? (named(query.get("period")) ?? named(usual)) : undefined;
  // biome-ignore lint/correctness/useExhaustiveDependencies: the end follows a renewal, and not the clock
  const period = useMemo(
    () => between(from ?? now - (preset?.ms ?? 0), to ?? now),
    [from, to, preset, renewals],
  );
  return { period, preset, renew: () => setRenewals(renewals + 1) };
}

export function hasPeriod(query: URLSearchParams): boolean {
  return endsIn(query) !== undefined || PRESETS.some(({ name }) => name === query.get("period"));
}

/** Puts a period or a preset's name in the address, and goes back to the first page. Null takes it out. */
export function choosePeriod(chosen: Period | string | null): void {
  const given = typeof chosen === "string" ? { period: chosen } : chosen;
  amend({ period: null, from: null, to: null, row: null, ...given });
}

function endsIn(query: URLSearchParams): [number, number] | undefined {
  const [from, to] = [Date.parse(query.get("from") ?? ""), Date.parse(query.get("to") ?? "")];
  return from < to ? [from, to] : undefined;
}
