import { useEffect, useState } from "preact/hooks";
import { useSession } from "../shell/session";
import { Failure } from "./client";
import type { Ask, Polled } from "./usePoll";

/** A renewal waits at least this many times as long as the answer took, so that a costly one stays rare. */
const REST = 10;

/**
 * Asks once, when the question has stayed the same for `settleMs`, and again if the server was busy. With `renewMs`,
 * it also asks again after each answer.
 */
export function useAnswer<Data>(ask: Ask<Data> | null, settleMs = 0, renewMs?: number): Polled<Data> {
  const { online } = useSession();
  const [last, setLast] = useState<{ ask?: Ask<Data>; data?: Data; failure?: Failure }>({});
  useEffect(() => {
    if (!ask || !online) return;
    const stop = new AbortController();
    const attempt = async () => {
      if (renewMs && document.hidden) {
        timer = setTimeout(attempt, 1000);
        return;
      }
      try {
        const began = performance.now();
        const data = await ask(stop.signal);
        if (stop.signal.aborted) return;
        setLast({ ask, data });
        if (renewMs) timer = setTimeout(attempt, Math.max(renewMs, REST * (performance.now() - began)));
      } catch (error) {
        if (stop.signal.aborted) return;
        const failure = Failure.of(error);
        setLast({ ask, failure });
        if ([0, 429, 503].includes(failure.problem.status)) timer = setTimeout(attempt, 2000);
      }
    };
    let timer = setTimeout(attempt, settleMs);
    return () => {
      clearTimeout(timer);
      stop.abort();
    };
  }, [ask, online, settleMs, renewMs]);
  return ask ? { data: last.data, failure: last.failure, stale: last.ask !== ask } : { stale: false };
}
