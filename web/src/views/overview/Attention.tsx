import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Concern } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { RequestLink, ServiceLink } from "../../parts/Links";
import { Scroller } from "../../parts/Scroller";
import { State } from "../../parts/State";
import { Ago } from "../../parts/Time";
import { href } from "../../shell/address";
import { useOverview, useSession } from "../../shell/session";
import { listed } from "../../words/names";
import { amount, counted } from "../../words/numbers";
import { sentence } from "../../words/prose";
import { useAwaited } from "./useAwaited";

export function Attention() {
  const { attention, requests, services } = useOverview();
  const ask = useCallback((signal: AbortSignal) => answer(api.GET("/api/v1/escalations", { signal })), []);
  const running =
    usePoll(useSession().limited ? null : ask, 2000).data?.escalations.filter(
      ({ state }) => state === "active",
    ) ?? [];
  const awaited = useAwaited(attention);
  const shown = (...kinds: string[]) => attention.filter(({ kind }) => kinds.includes(kind)).length;
  const moreRequests = requests.blind + requests.degraded - shown("blind", "degraded");
  const moreServices = services.down + services.faulty - shown("down", "faulty");
  const grave = attention.filter(({ kind }) => kind !== "down" && kind !== "faulty");
  const more = (
    <>
      {moreRequests > 0 && (
        <a class="small" href={href("requests")}>
          {counted(moreRequests, "more request")}
        </a>
      )}
      {moreServices > 0 && (
        <a class="small" href={href("services")}>
          {counted(moreServices, "more service")}
        </a>
      )}
    </>
  );
  return (
    <Card flush title="Needs attention" note={attention.length > 0 && "worst first"} actions={more}>
      {attention.length + running.length === 0 ? (
        <Empty icon="check" title="Nothing needs attention" />
      ) : (
        <Scroller label="What needs attention">
          <ul class="entries">
            {grave.map((concern) => entry(concern))}
            {running.length > 0 && (
              <li>
                <State of="escalation" />
                <div>
                  <a class="name" href={href("load")}>
                    Load
                  </a>{" "}
                  <span class="muted">
                    {counted(running.length, "escalation is", "escalations are")} running.
                  </span>
                </div>
              </li>
            )}
            {attention.slice(grave.length).map((concern) => entry(concern, awaited?.get(concern.subject)))}
          </ul>
        </Scroller>
      )}
    </Card>
  );
}

function entry(concern: Concern, awaitedBy?: string[]) {
  return (
    <li key={`${concern.kind} ${concern.subject}`}>
      <State of={concern.kind} />
      <div>
        <Subject concern={concern} /> <span class="muted">{detail(concern, awaitedBy)}</span>
      </div>
      {concern.since && <Ago time={concern.since} />}
    </li>
  );
}

function detail({ kind, count, detail }: Concern, awaitedBy?: string[]): string {
  if (kind !== "down" && kind !== "faulty") return sentence(detail);
  if (count > 0) return `Still needed by ${counted(count, "plan")}.`;
  return awaitedBy ? `Its return may restore ${listed(awaitedBy)}.` : "It is not in use now.";
}

function Subject({ concern: { kind, subject, count, key } }: { concern: Concern }) {
  if (kind === "storage" || kind === "retention" || kind === "peer" || kind === "subscription")
    return <strong>{subject}</strong>;
  if (kind === "broker" || kind === "unassigned" || kind === "silent" || kind === "lagging")
    return (
      <a class="name" href={href("cluster")}>
        {subject}
      </a>
    );
  if (kind === "source")
    return (
      <a class="name" href={href("mappings")}>
        {subject}
      </a>
    );
  if (kind === "down" || kind === "faulty") return <ServiceLink id={subject} />;
  return (
    <>
      <RequestLink name={subject} instance={key} />
      {count > 1 && ` and ${amount(count - 1)} more`}
    </>
  );
}
