import { useCallback } from "preact/hooks";
import { answer, api } from "./client";
import type { Listing } from "./types";
import { usePoll } from "./usePoll";

export const MOST_LISTED = 20_000;

export type Statuses = ReadonlyMap<string, Listing["status"]>;

/** The status of every service that is not up: far less to fetch than that of all. */
export function useStatuses(): Statuses | undefined {
  const ask = useCallback(async (signal: AbortSignal) => {
    const query = { status: "recovering,faulty,down,maintenance", limit: MOST_LISTED };
    const { services } = await answer(api.GET("/api/v1/directory", { params: { query }, signal }));
    return new Map(services.map((service) => [service.id, service.status]));
  }, []);
  return usePoll(ask).data;
}
