import type { Comparison } from "../../../api/types";
import { aligned } from "../../../chart/aligned";
import { Chart } from "../../../chart/Chart";
import { aroundData } from "../../../chart/options";
import { compact, counted, significant } from "../../../words/numbers";
import { withGaps } from "../points";
import { drawStretches, stretchesOf } from "./stretches";
import { drawnEquivalents, tracesOf } from "./traces";
import type { Logs } from "./useLogs";

export function ComparisonChart({
  id,
  comparison,
  logs,
}: {
  id: string;
  comparison: Comparison;
  logs: Logs;
}) {
  const traces = tracesOf(id, comparison, logs);
  const start = traces[0]?.points[0]?.time;
  if (start === undefined) return null;
  const end = Math.max(start + 1, ...traces.map(({ points }) => points.at(-1)?.time ?? start));
  const stretches = stretchesOf(comparison, [start, end]);
  const undrawn = comparison.equivalents.length - drawnEquivalents(comparison).length;
  // The last line is drawn on top.
  const lines = traces.toReversed();
  return (
    <div class="stack tight">
      <Chart
        key={lines.map(({ label, colour }) => label + colour).join()}
        label={`The newest readings of ${comparison.field}, beside those of its equivalents`}
        height={200}
        {...aligned(lines.map(({ points }) => withGaps(points, end)))}
        lines={lines}
        format={(value) => compact(significant(value, 5))}
        span={[start, end]}
        range={aroundData}
        annotate={(plot) => drawStretches(plot, stretches)}
      />
      <ul class="legend" aria-label="Legend">
        {traces.map(({ label, colour, dashed }) => (
          <li key={label}>
            <span class={`stroke ${dashed ? "dashed" : ""}`} style={{ "--tone": `var(--${colour})` }} />
            {label}
          </li>
        ))}
        {stretches.map(({ label, tone }) => (
          <li key={label}>
            <span class={`band ${tone}`} />
            {label}
          </li>
        ))}
        {undrawn > 0 && <li>{counted(undrawn, "more equivalent is", "more equivalents are")} not drawn</li>}
      </ul>
    </div>
  );
}
