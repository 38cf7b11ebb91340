import { useCallback } from "preact/hooks";
import { api } from "../../api/client";
import type { RequestDetails } from "../../api/types";
import { type Polled, usePoll } from "../../api/usePoll";
import { type Versioned, versionedIfAny } from "../../api/versions";

/** Null if no request has the name. */
export type Running = Versioned<RequestDetails> | null;

/** Follows the request of a name, so that an editor learns of another's change before it saves. */
export function useRunning(name: string | undefined): Polled<Running> {
  const ask = useCallback(
    (signal: AbortSignal) => {
      const params = { path: { name: name ?? "" }, query: { limit: 1 } };
      return versionedIfAny(api.GET("/api/v1/requests/{name}", { params, signal }));
    },
    [name],
  );
  const polled = usePoll(name === undefined ? null : ask, 3000);
  return name === undefined || polled.stale ? { stale: false } : polled;
}
