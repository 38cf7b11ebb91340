import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Concern } from "../../api/types";
import { usePoll } from "../../api/usePoll";

/** Of each request, worst first. */
const MOST_INSTANCES = 20;

/**
 * For each service, the blind or degraded requests that it has served. A plan that has moved on from a failed
 * sensor no longer counts as its user, though the sensor's return may be what the request needs.
 */
export function useAwaited(attention: readonly Concern[]): ReadonlyMap<string, string[]> | undefined {
  const isNeeded = attention.some(({ kind, count }) => (kind === "down" || kind === "faulty") && count === 0);
  const ailing = attention.filter(({ kind }) => isNeeded && (kind === "blind" || kind === "degraded"));
  const names = JSON.stringify([...new Set(ailing.map(({ subject }) => subject))].sort());
  const ask = useCallback(
    async (signal: AbortSignal) => {
      const awaited = new Map<string, string[]>();
      for (const name of JSON.parse(names) as string[])
        for (const id of await candidates(name, signal)) awaited.set(id, [...(awaited.get(id) ?? []), name]);
      return awaited;
    },
    [names],
  );
  const { data, stale } = usePoll(ask, 5000);
  return stale ? undefined : data;
}

async function candidates(name: string, signal: AbortSignal): Promise<Set<string>> {
  const params = { path: { name }, query: { limit: MOST_INSTANCES } };
  const { instances, plans } = await answer(api.GET("/api/v1/requests/{name}", { params, signal }));
  const ailing = instances.filter(({ state }) => state !== "ok");
  // A plan's stand-ins are only the live ones. An edit may have changed what the request reads.
  const formerMembers = (key: string | null) => {
    const own = plans.filter((change) => change.key === key);
    const edited = own.findLastIndex(({ cause }) => cause === "edit");
    return own.slice(edited + 1).flatMap(({ before }) => before);
  };
  return new Set(ailing.flatMap(({ key, members }) => [...members, ...formerMembers(key)]));
}
