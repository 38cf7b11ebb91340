import { useEffect, useState } from "preact/hooks";
import { answer, api, Failure } from "../api/client";
import { repeat } from "../api/polling";
import type { Identity, Overview } from "../api/types";

const SAMPLES_KEPT = 600;
const PATIENCE_MS = 10_000;

type Beat = { identity?: Identity; overview?: Overview; failure?: Failure };

/** The overview, asked for every second. Whether it comes says whether we are connected. */
export function useHeartbeat(): Beat {
  const [shown, show] = useState<Beat>({});
  useEffect(() => {
    const stop = new AbortController();
    let beat: Beat = {};
    const step = async () => {
      beat = await next(beat).catch((error) => ({ ...beat, failure: Failure.of(error) }));
      show(beat);
      if (beat.identity && !mayRead(beat.identity)) stop.abort();
    };
    void repeat(step, 1000, stop.signal);
    return () => stop.abort();
  }, []);
  return shown;
}

async function next(last: Beat): Promise<Beat> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  // After a break it may be another server, with other tokens and another past.
  const known = last.failure ? {} : last;
  const identity = known.identity ?? (await identify({}, signal));
  if (!mayRead(identity)) return { identity };
  const earlier = known.overview?.history ?? [];
  const fresh = await answer(
    api.GET("/api/v1/overview", { params: { query: { since: earlier.at(-1)?.time } }, signal }),
  );
  return { identity, overview: { ...fresh, history: [...earlier, ...fresh.history].slice(-SAMPLES_KEPT) } };
}

/** The page has the same address, so the answer must stay out of the cache. */
export function identify(headers: Record<string, string>, signal?: AbortSignal): Promise<Identity> {
  return answer(
    api.GET("/", { headers: { Accept: "application/json", ...headers }, cache: "no-store", signal }),
  );
}

export function mayRead({ caller }: Identity): boolean {
  return caller != null && caller.role !== "ingest";
}
