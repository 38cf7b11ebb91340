import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Instance } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Callout } from "../../parts/Callout";
import { Changes } from "./Changes";

import { Plan } from "./Plan";
import { Quality } from "./Quality";

type Props = { name: string; instance: Instance; query: URLSearchParams };

export function InstanceView({ name, instance, query }: Props) {
  const key = instance.key ?? undefined;
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/requests/{name}/history", { params: { path: { name }, query: { key } }, signal }),
      ),
    [name, key],
  );
  const history = usePoll(ask);
  return (
    <>
      <Quality instance={instance} history={history} query={query} />
      {instance.state !== "ok" && (
        <Callout tone={instance.state === "blind" ? "bad" : "warn"} title={instance.detail}>
          It recovers by itself when a service comes back, or when you register one that fits.
        </Callout>
      )}
      <Plan name={name} instance={instance} />
      <Changes history={history} query={query} />
    </>
  );
}
