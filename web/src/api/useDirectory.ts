import { useCallback } from "preact/hooks";
import { useOverview } from "../shell/session";
import { answer, api } from "./client";
import type { Listing } from "./types";
import { type Polled, usePoll } from "./usePoll";

export const MOST_LISTED = 20_000;

const SHORTEST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
const PAUSE_MS_A_SERVICE = 5;

export type Directory = {
  services: Listing[];
  total: number;
  ids: ReadonlySet<string>;
  /** Those that have never sent a reading, whatever their status. */
  unheard: ReadonlySet<string>;
  search: string;
};

/**
 * Every service that fits the search, or nothing for null. The list is long and seldom changes, so it is fetched
 * seldom, and when the number of services changes. While a first reading is awaited, a short list is fetched sooner.
 */
export function useDirectory(search: string | null = ""): Polled<Directory> {
  const all = Object.values(useOverview().services).reduce((sum, count) => sum + count, 0);
  const ask = useCallback(
    async (signal: AbortSignal): Promise<Directory> => {
      const query = { q: search ?? "", limit: Math.max(1, Math.min(all, MOST_LISTED)) };
      const { services, total } = await answer(api.GET("/api/v1/directory", { params: { query }, signal }));
      const idsOf = (some: Listing[]) => new Set(some.map(({ id }) => id));
      const unheard = idsOf(services.filter(({ last_reading }) => !last_reading));
      return { services, total, ids: idsOf(services), unheard, search: query.q };
    },
    [search, all],
  );
  return usePoll(search === null ? null : ask, pauseAfter);
}

function pauseAfter(directory: Directory | undefined): number {
  if (directory?.unheard.size === 0) return LONGEST_PAUSE_MS;
  const scaled = (directory?.services.length ?? 0) * PAUSE_MS_A_SERVICE;
  return Math.max(SHORTEST_PAUSE_MS, Math.min(scaled, LONGEST_PAUSE_MS));
}
