import { useCallback } from "preact/hooks";
import { answer, api } from "../api/client";
import { usePoll } from "../api/usePoll";
import { useSession } from "../shell/session";

/** The generated city's own state. There is none outside the demo. */
export function useDemo(pauseMs?: number) {
  const ask = useCallback((signal: AbortSignal) => answer(api.GET("/api/v1/demo", { signal })), []);
  return usePoll(useSession().demo ? ask : null, pauseMs).data;
}
