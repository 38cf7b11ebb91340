import { useEffect, useState } from "preact/hooks";
import { useSession } from "../shell/session";
import { Failure } from "./client";
import { repeat } from "./polling";

export type Ask<Data> = (signal: AbortSignal) => Promise<Data>;

/** `stale` says that the data answer an earlier question, such as the search before the last key. */
export type Polled<Data> = { data?: Data; failure?: Failure; stale: boolean };

/** In milliseconds, or worked out from the latest answer. */
type Pause<Data> = number | ((data: Data | undefined) => number);

/** Asks again and again while the server is there. Functions must keep their identity; null holds what there is. */
export function usePoll<Data>(ask: Ask<Data> | null, pauseMs: Pause<Data> = 1000): Polled<Data> {
  const { online } = useSession();
  const [last, setLast] = useState<{ ask?: Ask<Data>; data?: Data; failure?: Failure }>({});
  useEffect(() => {
    if (!ask || !online) return;
    const stop = new AbortController();
    let unanswered = 0;
    let latest: Data | undefined;
    const step = async () => {
      try {
        const data = await ask(stop.signal);
        unanswered = 0;
        latest = data;
        if (!stop.signal.aborted) setLast({ ask, data });
      } catch (error) {
        const failure = Failure.of(error);
        // A server that is gone is told once, for the whole page, and the heartbeat needs a moment to find out.
        if (stop.signal.aborted || (failure.problem.status === 0 && ++unanswered < 3)) return;
        // What was there stays through a passing fault, but not once the server has refused it.
        const { status } = failure.problem;
        const passing = status === 0 || status === 429 || status >= 500;
        setLast((old) => ({ ask, failure, data: passing && old.ask === ask ? old.data : undefined }));
        // The token will not cover it next time either, and the server logs each refusal.
        if (status === 403) stop.abort();
      }
    };
    void repeat(step, typeof pauseMs === "number" ? pauseMs : () => pauseMs(latest), stop.signal);
    return () => stop.abort();
  }, [ask, online, pauseMs]);
  return { data: last.data, failure: last.failure, stale: ask !== null && last.ask !== ask };
}
