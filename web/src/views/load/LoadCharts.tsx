import type { Load } from "../../api/types";
import { Chart, seconds } from "../../chart/Chart";
import { fromZero } from "../../chart/options";
import { Card } from "../../parts/Card";
import { compact } from "../../words/numbers";

const whole = (value: number) => compact(Math.round(value));

export function LoadCharts({ history }: { history: Load["history"] }) {
  const times = history.map(({ time }) => seconds(time));
  const input = history.map((sample) => sample.input_rate);
  // A capacity far above the input would flatten the line that matters.
  const near = Math.min(...history.map(({ capacity }) => capacity ?? Infinity)) <= 20 * Math.max(...input);
  const legend = (
    <ul class="legend">
      <li>
        <span class="stroke accent" />
        Input
      </li>
      <li>
        <span class="stroke dashed neutral" />
        Capacity{!near && ", far above"}
      </li>
    </ul>
  );
  return (
    <div class="columns">
      <Card title="Input" note="readings a second" actions={legend}>
        <Chart
          label="Input and capacity over the last minutes"
          height={170}
          times={times}
          values={[input, history.map(({ capacity }) => (near ? capacity : null) ?? null)]}
          lines={[
            { label: "Input", colour: "accent", filled: true },
            { label: "Capacity", colour: "neutral", dashed: true },
          ]}
          format={whole}
          range={(least, most) => fromZero(least, Math.max(most, 4))}
        />
      </Card>
      <Card title="Backlog" note="readings waiting on disk">
        <Chart
          label="The backlog over the last minutes"
          height={170}
          times={times}
          values={[history.map(({ backlog }) => backlog)]}
          lines={[{ label: "Backlog", colour: "accent", filled: true }]}
          format={whole}
          range={(least, most) => fromZero(least, Math.max(most, 4))}
        />
      </Card>
    </div>
  );
}
