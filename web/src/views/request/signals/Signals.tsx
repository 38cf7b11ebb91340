import { useCallback } from "preact/hooks";
import type { Explanation, Match } from "../../../api/types";
import { useAnswer } from "../../../api/useAnswer";
import { spanOf } from "../../../history/charts";
import type { Period } from "../../../history/period";
import { Loaded } from "../../../parts/Loaded";
import { counted } from "../../../words/numbers";
import { signalsOf } from "./conditions";
import { SignalChart } from "./SignalChart";
import { type Delivery, seriesOf } from "./sensors";

const MOST_CHARTS = 4;

type Props = {
  plan: Explanation | null;
  /** Each at its newest revision. */
  matches: readonly Match[];
  /** The readings are fetched again when its identity changes. */
  period: Period;
  onZoom?: (from: number, to: number) => void;
};

/** A chart for each signal of a plan. */
export function Signals({ plan, matches, period, onZoom }: Props) {
  const all = plan ? signalsOf(plan.tree) : [];
  const signals = all.slice(0, MOST_CHARTS);
  const members = plan?.members.map(({ id }) => id) ?? [];
  const deliveries = deliveriesIn(matches);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the lists are new at each rendering, and their text is not
  const ask = useCallback(
    async (stop: AbortSignal) => ({
      period,
      series: await seriesOf(signals, members, deliveries, period, stop),
    }),
    [JSON.stringify([signals.map(({ text }) => text), members, deliveries]), period],
  );
  const read = useAnswer(signals.length > 0 ? ask : null);
  if (signals.length === 0)
    return (
      <p class="muted small">
        {plan
          ? "There is no chart, as it names no single sensor's signal."
          : "There is no chart, as it has no plan at present."}
      </p>
    );
  return (
    <div class={`stack ${read.stale ? "stale" : ""}`} aria-busy={read.stale}>
      <Loaded from={read}>
        {({ period, series }) =>
          signals.map((signal) => {
            const own = series.get(signal.text);
            return (
              own && (
                <SignalChart
                  key={signal.text}
                  signal={signal}
                  series={own}
                  matches={read.stale ? [] : matches}
                  span={spanOf(period)}
                  onZoom={onZoom}
                />
              )
            );
          })
        }
      </Loaded>
      {all.length > MOST_CHARTS && (
        <p class="muted small">
          {counted(all.length - MOST_CHARTS, "more signal is", "more signals are")} not drawn.
        </p>
      )}
    </div>
  );
}

function deliveriesIn(matches: readonly Match[]): Delivery[] {
  const pairs = matches.flatMap(({ evidence }) =>
    evidence.flatMap(({ signal, service, combines }) =>
      (combines ?? [service]).map((id): Delivery => [signal, id]),
    ),
  );
  return [...new Map(pairs.map((pair) => [pair.join(" "), pair])).values()].sort();
}
