import type { Match } from "../../../api/types";
import { aligned } from "../../../chart/aligned";
import { Chart } from "../../../chart/Chart";
import { aroundData } from "../../../chart/options";
import { Highlighted } from "../../../editor/Code";
import { ServiceLink } from "../../../parts/Links";
import { short, shortPattern } from "../../../words/names";
import { measured, unitText } from "../../../words/units";
import type { Signal } from "./conditions";
import { drawMatches, drawThresholds, HEADROOM, KINDS } from "./marks";
import { converter } from "./scales";
import type { Series } from "./sensors";
import "../../../history/history.css";

const COLOURS = ["series-1", "series-3", "series-2"] as const;

type Props = {
  signal: Signal;
  series: readonly Series[];
  matches: readonly Match[];
  span: [number, number];
  onZoom?: (from: number, to: number) => void;
};

/** One signal's readings, against its thresholds, with the matches marked. */
export function SignalChart({ signal, series, matches, span, onZoom }: Props) {
  const name = shortPattern(signal.text);
  const sent = series.filter(({ points }) => points.length > 0);
  const heading = (
    <h3>
      <code>
        <Highlighted text={name} />
      </code>
    </h3>
  );
  if (sent.length === 0)
    return (
      <div>
        {heading}
        <p class="muted small">
          {series.length > 0
            ? "Its sensors have no numbers logged in this period."
            : "There are no readings to draw. A complex service delivers it, or your token does not cover its sensors."}
        </p>
      </div>
    );
  const unit = axisUnit(signal, sent[0]?.unit);
  const lines = sent.flatMap(({ service, unit: own, points }, at) => {
    const convert = converter(own, unit);
    if (!convert) return [];
    const converted = points.map(({ time, value }) => ({
      time,
      value: value === null ? null : convert(value),
    }));
    return [{ service, label: short(service), colour: COLOURS[at] ?? COLOURS[0], dotted: true, converted }];
  });
  const thresholds = signal.thresholds.flatMap(({ test, value, unit: own }) => {
    const convert = converter(own, unit);
    return convert ? [{ test, value: convert(value) }] : [];
  });
  const limits = thresholds.map(({ value }) => value);
  const undrawn = [
    ...signal.thresholds.filter((one) => !converter(one.unit, unit)).map(({ test }) => shortPattern(test)),
    ...sent.filter((one) => !converter(one.unit, unit)).map(({ service }) => short(service)),
  ];
  return (
    <div class="stack tight">
      {heading}
      <Chart
        key={lines.map(({ label, colour }) => label + colour).join()}
        label={`${name}, with the matches marked`}
        height={200}
        headroom={HEADROOM}
        {...aligned(lines.map(({ converted }) => converted))}
        lines={lines}
        format={(value) => measured(value, unit)}
        span={span}
        range={(least, most) => aroundData(Math.min(least, ...limits), Math.max(most, ...limits))}
        annotate={(plot) => {
          drawMatches(plot, matches);
          drawThresholds(plot, limits);
        }}
        onZoom={onZoom}
      />
      <ul class="legend" aria-label={`Legend of ${name}`}>
        {lines.map(({ service, colour }) => (
          <li key={service}>
            <span class="stroke" style={{ "--tone": `var(--${colour})` }} />
            <ServiceLink id={service} />
          </li>
        ))}
        {thresholds.map(({ test }) => (
          <li key={test}>
            <span class="stroke dashed" style={{ "--tone": "var(--ink)" }} />
            {shortPattern(test)}
          </li>
        ))}
        {KINDS.filter(({ is }) => matches.some(is)).map(({ label, colour }) => (
          <li key={label}>
            <span class="tick" style={{ "--tone": `var(--${colour})` }} />
            {label}
          </li>
        ))}
      </ul>
      {undrawn.length > 0 && (
        <p class="muted small">
          Not drawn, as the chart is in {unitText(unit ?? "") || "another unit"}: {undrawn.join(", ")}.
        </p>
      )}
    </div>
  );
}

/** The threshold's unit if the readings can be put in it, so that a number read off the axis can be typed in. */
function axisUnit({ thresholds: [first] }: Signal, sent: string | undefined): string | undefined {
  return converter(sent, first?.unit) ? (first?.unit ?? sent) : sent;
}
