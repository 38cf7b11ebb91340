import { useCallback, useEffect } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { RequestDetails } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Code } from "../../editor/Code";
import { Card } from "../../parts/Card";
import { DeleteButton } from "../../parts/DeleteButton";
import { Empty } from "../../parts/Empty";
import { Loaded, Loading } from "../../parts/Loaded";
import { Missing } from "../../parts/Missing";
import { Page } from "../../parts/Page";
import { amend, go, href } from "../../shell/address";
import { useSession } from "../../shell/session";
import { boundText, metricName } from "../../words/metrics";
import { counted } from "../../words/numbers";
import { Workers } from "../cluster/Workers";
import { Standing } from "../requests/Standing";
import { Alarms } from "./Alarms";
import { Instances } from "./Instances";
import { InstanceView } from "./InstanceView";
import { Matches } from "./Matches";
import { MatchHistory } from "./MatchHistory";
import "./request.css";

export function RequestView({ name, query }: { name: string; query: URLSearchParams }) {
  const key = query.get("key") ?? undefined;
  const isHistory = query.get("tab") === "history";
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/requests/{name}", { params: { path: { name }, query: { key, limit: 1 } }, signal }),
      ),
    [name, key],
  );
  const polled = usePoll(ask);
  const { mayOperate } = useSession();
  const request = polled.data;
  const first = request?.each && key === undefined && !polled.stale ? firstKey(request) : undefined;
  useEffect(() => {
    if (first) amend({ key: first });
  }, [first]);
  if (polled.failure?.problem.status === 404) return <Missing what="request" name={name} list="requests" />;
  return (
    <Page
      title={name}
      parent={{ label: "Requests", href: href("requests") }}
      badge={request && <Standing pill request={request} />}
      lead={request && summary(request)}
      actions={request && mayOperate && <Actions name={name} />}
    >
      <nav class="tabs" aria-label="Request">
        <a href={href("requests", name, { key })} aria-current={isHistory ? undefined : "page"}>
          Now
        </a>
        <a
          href={href("requests", name, { key, tab: "history" })}
          aria-current={isHistory ? "page" : undefined}
        >
          History
        </a>
      </nav>
      <Loaded from={polled}>
        {(request) => {
          const [instance] = request.instances;
          if (request.each && instance && key === undefined) return <Loading />;
          if (isHistory)
            return (
              <>
                {request.each && <Instances request={request} selected={key} query={query} />}
                {instance ? (
                  <MatchHistory name={name} instance={instance} query={query} />
                ) : (
                  <NoInstance wanted={key} />
                )}
              </>
            );
          return (
            <>
              {request.each && <Instances request={request} selected={key} query={query} />}
              <div class="columns request top">
                <div class="stack">
                  {instance ? (
                    <InstanceView name={name} instance={instance} query={query} />
                  ) : (
                    <NoInstance wanted={key} />
                  )}
                </div>
                <div class="stack">
                  <Card flush title="Definition">
                    <Code label="The request's text" text={request.text} />
                  </Card>
                  <Workers request={name} />
                  {request.alarms && <Alarms name={name} />}
                  {instance && <Matches key={instance.key} request={request} instance={instance} />}
                </div>
              </div>
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

/** The worst instance or, if all is well, the one that adapted last. */
function firstKey({ instances: [worst], plans }: RequestDetails): string | null | undefined {
  const adapted = worst?.state === "ok" ? plans.findLast((change) => change.step) : undefined;
  return adapted?.key ?? worst?.key;
}

function summary({ bounds, each, states, matches, corrections }: RequestDetails): string {
  const asked = bounds
    .map((bound) => `${metricName(bound.metric).toLowerCase()} ${boundText(bound)}`)
    .join(", ");
  const instances = each ? ` from ${counted(states.ok + states.degraded + states.blind, "instance")}` : "";
  const since = corrections ? `, with ${counted(corrections, "correction")} since` : "";
  return `${asked ? `Requires ${asked}.` : "Has no bounds."} ${counted(matches, "match", "matches")}${instances}${since}.`;
}

function Actions({ name }: { name: string }) {
  const remove = async () => {
    await answer(api.DELETE("/api/v1/requests/{name}", { params: { path: { name } } }));
    go(href("requests"));
  };
  return (
    <>
      <a class="button" href={href("edit", name)}>
        Edit
      </a>
      <DeleteButton name={name} onDelete={remove}>
        It stops at once, and its matches and alarms are deleted. Requests that reuse it are planned again.
      </DeleteButton>
    </>
  );
}

function NoInstance({ wanted }: { wanted: string | undefined }) {
  return (
    <div class="card">
      <Empty icon="request" title={wanted ? `No instance has the key ${wanted}` : "No instance yet"}>
        One starts for each selected feature that has all the signals, as soon as it is registered.
      </Empty>
    </div>
  );
}
