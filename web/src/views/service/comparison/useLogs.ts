import { useCallback } from "preact/hooks";
import { answer, api } from "../../../api/client";
import type { Comparison, Reading } from "../../../api/types";
import { type Polled, usePoll } from "../../../api/usePoll";
import { newestReadings } from "../points";

/** A service's readings as they were sent, and the comparisons that hold its calibrations. */
export type Log = { readings: Reading[]; comparisons: Comparison[] };
export type Logs = Map<string, Log>;

/** An equivalent may send more often, and should still cover the time of the sensor's own readings. */
const OF_EQUIVALENT = 1000;

/** By id, for a sensor and some of its equivalents. */
export function useLogs(id: string, equivalents: string[]): Polled<Logs> {
  const ids = [...new Set([id, ...equivalents.toSorted()])];
  // biome-ignore lint/correctness/useExhaustiveDependencies: the list is new at each poll, and its text is not
  const ask = useCallback(
    async (signal: AbortSignal) => {
      const entry = async (one: string) =>
        [one, await logOf(one, signal, one === id ? undefined : OF_EQUIVALENT)] as const;
      return new Map(await Promise.all(ids.map(entry)));
    },
    [JSON.stringify(ids)],
  );
  return usePoll(ask, 3000);
}

/** The fits are asked for last, so that no reading is newer than they are. */
async function logOf(id: string, signal: AbortSignal, last?: number): Promise<Log> {
  const readings = await newestReadings(id, signal, last);
  const { live } = await answer(api.GET("/api/v1/services/{id}", { params: { path: { id } }, signal }));
  return { readings, comparisons: live?.comparisons ?? [] };
}
