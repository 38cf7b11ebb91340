import { useCallback, useMemo } from "preact/hooks";
import { answer, api } from "./client";
import type { Listing } from "./types";
import { usePoll } from "./usePoll";

export const MOST_LISTED = 20_000;

export type Statuses = ReadonlyMap<string, Listing["status"]>;

/** Every service that is not up: far less to fetch than all. */
export function useNotUp(): Listing[] | undefined {
  const ask = useCallback(async (signal: AbortSignal) => {
    const query = { status: "recovering,faulty,down,maintenance", limit: MOST_LISTED };
    const { services } = await answer(api.GET("/api/v1/directory", { params: { query }, signal }));
    return services;
  }, []);
  return usePoll(ask).data;
}

export function useStatusesOf(notUp: Listing[] | undefined): Statuses | undefined {
  return useMemo(() => notUp && new Map(notUp.map(({ id, status }) => [id, status])), [notUp]);
}

export function useStatuses(): Statuses | undefined {
  return useStatusesOf(useNotUp());
}
