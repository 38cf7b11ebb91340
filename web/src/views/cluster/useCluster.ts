import { answer, api } from "../../api/client";
import type { Cluster } from "../../api/types";
import { type Polled, usePoll } from "../../api/usePoll";
import { useSession } from "../../shell/session";

const ask = (signal: AbortSignal) => answer(api.GET("/api/v1/cluster", { signal }));

/** It stays empty on a single server, and for a limited token. */
export function useCluster(): Polled<Cluster> {
  const { cluster, limited } = useSession();
  return usePoll(cluster && !limited ? ask : null);
}
