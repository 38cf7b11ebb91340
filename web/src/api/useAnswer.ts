import { useEffect, useState } from "preact/hooks";
import { useSession } from "../shell/session";
import { Failure } from "./client";
import type { Ask, Polled } from "./usePoll";

/** Asks once, when the question has stayed the same for `settleMs`, and again if the server was busy. */
export function useAnswer<Data>(ask: Ask<Data> | null, settleMs = 0): Polled<Data> {
  const { online } = useSession();
  const [last, setLast] = useState<{ ask?: Ask<Data>; data?: Data; failure?: Failure }>({});
  useEffect(() => {
    if (!ask || !online) return;
    const stop = new AbortController();
    const attempt = async () => {
      try {
        const data = await ask(stop.signal);
        if (!stop.signal.aborted) setLast({ ask, data });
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
  }, [ask, online, settleMs]);
  return ask ? { data: last.data, failure: last.failure, stale: last.ask !== ask } : { stale: false };
}
