import { answer, api } from "../../api/client";
import { usePoll } from "../../api/usePoll";
import { useOverview, useSession } from "../../shell/session";
import { areStatesCurrent } from "./concerns";
import type { Situation } from "./verdict";

const ask = (signal: AbortSignal) => answer(api.GET("/api/v1/escalations", { signal }));

/** The overview leaves out the escalations, so they are asked for beside it. */
export function useSituation(): Situation {
  const { online, limited } = useSession();
  const overview = useOverview();
  const isAsked = !limited && areStatesCurrent(overview);
  const { data, failure } = usePoll(isAsked ? ask : null, 2000);
  const running = data?.escalations.filter(({ state }) => state === "active").length;
  return { overview, online, escalations: isAsked && !failure ? running : undefined };
}
