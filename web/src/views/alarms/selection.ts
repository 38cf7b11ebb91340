// Which alarms are asked for, as the address says it and as the server takes it.

import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { paths } from "../../api/schema";
import type { Alarm } from "../../api/types";
import { usePoll } from "../../api/usePoll";

export type Selection = NonNullable<paths["/api/v1/alarms"]["get"]["parameters"]["query"]>;

/** `scope` tells the answers to different questions apart. */
export type Found = { alarms: Alarm[]; total: number; scope: string };

export const FILTERS = ["severity", "request", "key", "q", "from", "to"] as const;

export const STATES = [
  ["active", "Active"],
  ["raised", "Raised"],
  ["acknowledged", "Acknowledged"],
  ["cleared", "Cleared"],
  ["all", "All"],
] as const;

export function selectionOf(query: URLSearchParams, health: boolean): Selection {
  const [state] = STATES.find(([state]) => state === query.get("state")) ?? STATES[0];
  const filters = Object.fromEntries(FILTERS.map((name) => [name, query.get(name) || undefined]));
  return { ...filters, state: state === "all" ? undefined : state, health: health || undefined };
}

export function isFiltered(selection: Selection): boolean {
  return FILTERS.some((name) => selection[name]);
}

export async function findAlarms(query: Selection, signal?: AbortSignal): Promise<Found> {
  const list = await answer(api.GET("/api/v1/alarms", { params: { query }, signal }));
  return { ...list, scope: JSON.stringify(query) };
}

export function useAlarms(selection: Selection | null) {
  const asked = JSON.stringify(selection);
  const ask = useCallback((signal: AbortSignal) => findAlarms(JSON.parse(asked), signal), [asked]);
  // The server reads cleared alarms from its disk.
  const readsHistory = selection?.state === undefined || selection.state === "cleared";
  return usePoll(selection && ask, readsHistory ? 3000 : 1000);
}
