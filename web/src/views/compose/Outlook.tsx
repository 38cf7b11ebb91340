import type { Reason, Trial, Tried } from "../../api/types";
import { Medians } from "../../graph/Medians";
import { PlanGraph } from "../../graph/PlanGraph";
import { Callout } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Figures } from "../../parts/Facts";
import { ServiceLinks } from "../../parts/Links";
import { Prose } from "../../parts/Prose";
import { State } from "../../parts/State";
import { inMetricOrder, metricName, metricValue } from "../../words/metrics";
import { amount, counted } from "../../words/numbers";
import { coverage } from "./coverage";

const MOST_SHOWN = 5;

/** The plan that each request would get, or why there is none. */
export function Outlook({ trial, stale }: { trial: Trial | undefined; stale: boolean }) {
  const requests = trial?.requests ?? [];
  if (requests.length === 0) {
    return (
      <Card flush title="Plan" stale={trial && stale}>
        <Empty
          icon="hierarchy"
          title={trial?.error ? "The text has an error" : "The plan appears as you type"}
        >
          {trial?.error
            ? "Correct it to see the plan."
            : "You will see which sensors it would use, and what would have fired. Start from an example."}
        </Empty>
      </Card>
    );
  }
  const refusedFirst = requests.toSorted((one, other) => Number(one.feasible) - Number(other.feasible));
  return (
    <>
      {refusedFirst
        .slice(0, MOST_SHOWN)
        .map((request) =>
          request.feasible ? (
            <Planned key={request.name} request={request} stale={stale} />
          ) : (
            <Refused key={request.name} request={request} stale={stale} />
          ),
        )}
      {requests.length > MOST_SHOWN && (
        <p class="muted small">And {counted(requests.length - MOST_SHOWN, "more request")}.</p>
      )}
    </>
  );
}

type Props = { request: Tried; stale: boolean };

function Planned({ request, stale }: Props) {
  const {
    name,
    bounds,
    total,
    instances: [first],
  } = request;
  const { look, says, warning } = coverage(request);
  const shown = (metric: string) =>
    ["accuracy", "latency_ms", "price"].includes(metric) || bounds.some((bound) => bound.metric === metric);
  const figures = inMetricOrder(first?.explanation.figures ?? {}).filter(([metric]) => shown(metric));
  return (
    <Card
      flush
      title={`Plan for ${name}`}
      note={first?.key && `at ${first.key}, one of ${counted(total, "instance")}`}
      stale={stale}
      actions={<State pill of={look} says={says} />}
    >
      {warning && (
        <div class="inset">
          <Callout tone="warn" title={warning}>
            You can still start it. An instance that misses its bounds is degraded or blind.
          </Callout>
        </div>
      )}
      {first ? (
        <>
          <PlanGraph
            label={`The plan that ${name} would get`}
            tree={first.explanation.tree}
            members={first.explanation.members}
          />
          <Medians of={first.explanation} />
          <div class="inset ruled">
            <Figures
              of={[
                ...figures.map(
                  ([metric, { value, origin }]) =>
                    [
                      metricName(metric),
                      origin === "assumed" ? "unknown" : metricValue(metric, value),
                    ] as const,
                ),
                ["Members", amount(first.members.length)],
              ]}
            />
          </div>
        </>
      ) : (
        total === 0 && (
          <Empty title="No feature is selected yet">
            You can still start it. An instance begins when a matching feature is registered.
          </Empty>
        )
      )}
    </Card>
  );
}

function Refused({ request: { name, reasons }, stale }: Props) {
  return (
    <Card title={`No plan for ${name}`} stale={stale}>
      {reasons.slice(0, 10).map((reason) => (
        <Why key={reason.message} reason={reason} />
      ))}
    </Card>
  );
}

function Why({ reason: { kind, message, limiting, services } }: { reason: Reason }) {
  const [, cause = message, remedy = ""] = /^(.*?)[.;] (.*)$/s.exec(message) ?? [];
  const ids = limiting?.map(({ id }) => id) ?? services ?? [];
  return (
    <Callout tone={kind === "combinable" ? "accent" : "bad"} title={cause}>
      <Prose text={remedy} />{" "}
      {ids.length > 0 && (
        <>
          See <ServiceLinks ids={ids} />.
        </>
      )}
    </Callout>
  );
}
