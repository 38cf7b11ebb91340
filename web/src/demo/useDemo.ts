import { useCallback } from "preact/hooks";
import { answer, api } from "../api/client";
import { usePoll } from "../api/usePoll";
import { useSession } from "../shell/session";

/** The generated city's own state, for its controls. There is none outside the demo, or for a token that may not use them. */
export function useDemo(pauseMs?: number) {
  const ask = useCallback((signal: AbortSignal) => answer(api.GET("/api/v1/demo", { signal })), []);
  const { demo, mayOperate, limited } = useSession();
  return usePoll(demo && mayOperate && !limited ? ask : null, pauseMs).data;
}
