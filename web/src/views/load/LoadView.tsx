import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Load } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { DemoBar } from "../../demo/DemoBar";
import { Burst } from "../../demo/Strike";
import { useDemo } from "../../demo/useDemo";
import { Callout } from "../../parts/Callout";
import { Loaded } from "../../parts/Loaded";
import { Page } from "../../parts/Page";
import { Restricted } from "../../parts/Restricted";
import { State } from "../../parts/State";
import { href } from "../../shell/address";
import { useOverview, useSession } from "../../shell/session";
import { listed } from "../../words/names";
import { amount, counted } from "../../words/numbers";
import { Busiest } from "./Busiest";
import { Escalations } from "./Escalations";
import { Fates } from "./Fates";
import { LoadCharts } from "./LoadCharts";
import { missingNodes, standing } from "./standing";
import "./load.css";

const BUSIEST = 10;

export function LoadView() {
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(api.GET("/api/v1/load", { params: { query: { limit: BUSIEST } }, signal })),
    [],
  );
  const { limited, online } = useSession();
  const { attention } = useOverview();
  const polled = usePoll(limited ? null : ask);
  const demo = useDemo();
  const load = polled.data;
  const isCurrent = online && !polled.failure;
  const state = load ? standing(load, attention, isCurrent) : polled.failure && "unknown";
  const isCutOff = state === "broker";
  return (
    <Page
      title="Load"
      badge={state && <State pill of={state} />}
      lead={load && isCurrent && !isCutOff && summary(load)}
    >
      <Restricted unlimited>
        {demo && (
          <DemoBar says="Flood some sensors, and watch how each request handles the overload.">
            <Burst demo={demo} />
          </DemoBar>
        )}
        <Loaded from={polled}>
          {(load) => (
            <>
              {isCutOff && (
                <Callout tone="bad" title="This node cannot reach the broker.">
                  The other nodes' load is unknown, and the figures below lack it.
                </Callout>
              )}
              <Unanswered nodes={missingNodes(load, attention)} />
              <LoadCharts history={load.history} />
              <Fates events={load.total.events} />
              <Escalations load={load} />
              <Busiest load={load} />
            </>
          )}
        </Loaded>
      </Restricted>
    </Page>
  );
}

function Unanswered({ nodes }: { nodes: readonly string[] }) {
  if (nodes.length === 0) return null;
  return (
    <Callout tone="warn" title={`No answer from ${listed(nodes)}.`}>
      This page lacks the figures and the escalations of {counted(nodes.length, "node")}, so the totals are
      too low. See <a href={href("cluster")}>the cluster</a>.
    </Callout>
  );
}

function summary({ total: { input_rate, capacity, backlog } }: Load): string {
  const room = capacity == null ? "" : `, and the capacity is ${amount(capacity)}`;
  return `${amount(input_rate)} readings a second are coming in${room}. ${backlog > 0 ? `${counted(backlog, "reading")} still waiting on disk.` : "None is waiting."}`;
}
