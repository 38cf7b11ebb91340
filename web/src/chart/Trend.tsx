import { Chart, seconds } from "./Chart";
import "./trend.css";

type Props<Sample> = {
  title: string;
  samples: readonly Sample[];
  pick: (sample: Sample) => number | null | undefined;
  format: (value: number) => string;
  unit: string;
};

/** Each point is the mean of this many samples, so that the line and the number can be read. */
const STEADIED = 5;

/** A figure now, over its last minutes. */
export function Trend<Sample extends { time: string }>({
  title,
  samples,
  pick,
  format,
  unit,
}: Props<Sample>) {
  const values = samples.map((_, index) => {
    const known = samples
      .slice(Math.max(0, index + 1 - STEADIED), index + 1)
      .flatMap((sample) => pick(sample) ?? []);
    return known.length > 0 ? known.reduce((sum, value) => sum + value, 0) / known.length : null;
  });
  const now = values.at(-1);
  const peak = Math.max(0, ...values.map((value) => value ?? 0));
  return (
    <section class="card trend" aria-label={title}>
      <div class="row spread">
        <h2>{title}</h2>
        {peak > 0 && <span class="muted">peak {format(peak)}</span>}
      </div>
      <p>
        <strong>{now == null ? "–" : format(now)}</strong> <span class="muted">{unit}</span>
      </p>
      <Chart
        bare
        label={`${title} over the last minutes`}
        height={44}
        times={samples.map(({ time }) => seconds(time))}
        values={[values]}
        lines={[{ label: title, colour: "accent", filled: true }]}
        format={format}
      />
    </section>
  );
}
