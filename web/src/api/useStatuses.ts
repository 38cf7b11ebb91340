import { useCallback, useMemo } from "preact/hooks";
import { answer, api } from "./client";
import type { Listing } from "./types";
import { type Directory, MOST_LISTED, useDirectory } from "./useDirectory";
import { usePoll } from "./usePoll";

/** The server calls a service `up` before its first reading. Here it is `unheard` until then. */
export type Standing = Listing["status"] | "unheard";

/** Of every service that is not known to be up. */
export type Statuses = ReadonlyMap<string, Standing>;

export function standing({
  status,
  last_reading,
}: Pick<Listing, "status"> & { last_reading?: string | null }): Standing {
  return status === "up" && !last_reading ? "unheard" : status;
}

/** How many of those that the server counts as up have sent nothing. */
export function countUnheard(directory: Directory | undefined): number {
  return directory?.services.filter((service) => standing(service) === "unheard").length ?? 0;
}

/** For a status that comes without the last reading. An `up` is undefined until the directory has answered. */
export function standingIn(directory: Directory | undefined, id: string, status: string): string | undefined {
  if (status !== "up") return status;
  return directory && (directory.unheard.has(id) ? "unheard" : status);
}

/** Every service that is not up: far less to fetch than all. */
export function useNotUp(): Listing[] | undefined {
  const ask = useCallback(async (signal: AbortSignal) => {
    const query = { status: "recovering,faulty,down,maintenance", limit: MOST_LISTED };
    const { services } = await answer(api.GET("/api/v1/directory", { params: { query }, signal }));
    return services;
  }, []);
  return usePoll(ask).data;
}

export function useStatusesOf(
  notUp: Listing[] | undefined,
  directory: Directory | undefined,
): Statuses | undefined {
  const unheard = directory?.unheard;
  return useMemo(() => {
    if (!notUp || !unheard) return undefined;
    const statuses = new Map<string, Standing>();
    for (const id of unheard) statuses.set(id, "unheard");
    for (const { id, status } of notUp) statuses.set(id, status);
    return statuses;
  }, [notUp, unheard]);
}

export function useStatuses(): Statuses | undefined {
  return useStatusesOf(useNotUp(), useDirectory().data);
}
