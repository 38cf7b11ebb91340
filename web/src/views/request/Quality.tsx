import type { History, Instance } from "../../api/types";
import type { Polled } from "../../api/usePoll";
import { Chart, seconds } from "../../chart/Chart";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Figures } from "../../parts/Facts";
import { Loaded } from "../../parts/Loaded";
import { Mark } from "../../parts/State";
import { amend } from "../../shell/address";
import { boundText, inMetricOrder, isShare, metricName, metricValue } from "../../words/metrics";
import { short } from "../../words/names";
import { amount, counted, percent } from "../../words/numbers";
import { annotate } from "./annotations";

const SPANS = [
  ["300", "5 min"],
  ["3600", "1 h"],
  ["all", "All"],
] as const;

type Props = { instance: Instance; history: Polled<History>; query: URLSearchParams };

export function Quality({ instance, history, query }: Props) {
  const bounds = history.data?.bounds ?? [];
  const metrics = inMetricOrder(instance.qos).map(([metric]) => metric);
  const metric = metrics.find((metric) => metric === query.get("metric")) ?? bounds[0]?.metric ?? "accuracy";
  const span = SPANS.find(([span]) => span === query.get("span"))?.[0] ?? "300";
  const bound = bounds.find((bound) => bound.metric === metric);
  const figure = instance.explanation?.figures[metric];
  const assumed = figure?.origin === "assumed" ? figure.value : undefined;
  const now = assumed === undefined ? instance.qos[metric] : undefined;
  const nowText = now === undefined ? "unknown" : metricValue(metric, now);
  const actions = (
    <>
      <select
        aria-label="Metric"
        value={metric}
        onChange={(event) => amend({ metric: event.currentTarget.value })}
      >
        {metrics.map((one) => (
          <option key={one} value={one}>
            {metricName(one)}
            {bounds.some((bound) => bound.metric === one) ? " (required)" : ""}
          </option>
        ))}
      </select>
      <Choice label="Time shown" options={SPANS} value={span} onChoose={(span) => amend({ span })} />
    </>
  );
  return (
    <Card title={instance.key ? `Quality at ${short(instance.key)}` : "Quality"} actions={actions}>
      <Figures
        of={[
          [`${metricName(metric)} now`, instance.state === "blind" ? "none while blind" : nowText],
          ["Required", bound && boundText(bound)],
          ["Time within bounds", percent(instance.satisfied)],
          ["Changes of plan", amount(instance.plan - 1)],
          ["Matches", amount(instance.matches)],
          ["Corrections", instance.corrections > 0 && amount(instance.corrections)],
        ]}
      />
      <Loaded from={history}>
        {(history) => (
          <QualityChart
            history={history}
            metric={metric}
            assumed={assumed}
            span={span === "all" ? Infinity : Number(span)}
          />
        )}
      </Loaded>
      <ul class="legend">
        <li>
          <span class="stroke accent" />
          The plan's {metricName(metric).toLowerCase()}
        </li>
        {bound && (
          <li>
            <span class="stroke dashed bad" />
            Bound
          </li>
        )}
        <li>
          <span class="flag">2</span>A new plan, and its new members
        </li>
        <li>
          <Mark of="degraded" />A bound was violated
        </li>
        <li>
          <Mark of="blind" />A signal had no working sensor
        </li>
      </ul>
    </Card>
  );
}

type ChartProps = { history: History; metric: string; assumed: number | undefined; span: number };

/** The line breaks where the instance was blind, and where it has only the planner's assumed value. */
function QualityChart({ history, metric, assumed, span }: ChartProps) {
  const end = seconds(history.points.at(-1)?.time ?? "");
  const start = Math.min(end - 30, Math.max(end - span, seconds(history.points[0]?.time ?? "")));
  // The last point before the span gives the value at its start.
  const points = history.points.slice(
    Math.max(
      0,
      history.points.findLastIndex(({ time }) => seconds(time) < start),
    ),
  );
  const bound = history.bounds.find((bound) => bound.metric === metric);
  const values = points.map(({ qos, state }) =>
    state === "blind" || qos[metric] === assumed ? null : (qos[metric] ?? null),
  );
  const range = (least: number, most: number): [number, number] => {
    if (isShare(metric) && values.every((value) => value === null)) return [0, 1];
    const [low, high] = [Math.min(least, bound?.limit ?? least), Math.max(most, bound?.limit ?? most)];
    const margin = Math.max((high - low) * 0.25, high * 0.01) || 1;
    return [Math.max(0, low - margin), isShare(metric) ? Math.min(1, high + margin) : high + margin];
  };
  const changes = history.changes.filter(({ change }) => seconds(change.decided) >= start);
  return (
    <Chart
      label={`${metricName(metric)} over time, with ${counted(changes.length, "plan")} taking over. The changes are listed below.`}
      height={200}
      headroom={28}
      times={points.map(({ time }) => Math.max(start, seconds(time)))}
      values={[values]}
      lines={[{ label: metricName(metric), colour: "accent", stepped: true }]}
      format={(value) => metricValue(metric, value)}
      span={[start, end]}
      range={range}
      annotate={(plot) => annotate(plot, { points, changes, metric, bound })}
    />
  );
}
