import type { Reading } from "../../api/types";
import { Chart } from "../../chart/Chart";
import { aroundData } from "../../chart/options";
import { spanOf, thinnedPause, zoomTo } from "../../history/charts";
import type { Outline } from "../../history/streams";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { Values } from "../../parts/Values";
import { measured } from "../../words/units";
import { pointsOf, withGaps } from "./points";

const MOST_CHARTS = 4;

type Props = { readings: Reading[]; units: ReadonlyMap<string, string> };

export function numericFields(readings: Reading[]): string[] {
  const numbers = readings.flatMap(({ values }) =>
    Object.keys(values).filter((field) => typeof values[field] === "number"),
  );
  return [...new Set(numbers)];
}

export function ReadingTable({ readings, units }: Props) {
  return (
    <Table
      label="Readings"
      rows={readings}
      keyOf={(_, index) => index}
      columns={[
        { title: "Time", cell: ({ time }) => <Clock fine time={time} /> },
        {
          title: "Values",
          cell: ({ values, withdrawn, units: former }) =>
            withdrawn ? (
              <span class="tag neutral">withdrawn</span>
            ) : (
              <Values of={values} units={{ ...Object.fromEntries(units), ...former }} />
            ),
        },
      ]}
    />
  );
}

/** With an `outline`, the charts span its period. */
export function ReadingCharts({ readings, units, outline }: Props & { outline?: Outline<Reading> }) {
  const fields = numericFields(readings);
  return (
    <>
      {fields.slice(0, MOST_CHARTS).map((field) => (
        <FieldChart key={field} field={field} unit={units.get(field)} readings={readings} outline={outline} />
      ))}
      {fields.length > MOST_CHARTS && (
        <p class="muted small">The table has the other {fields.length - MOST_CHARTS} fields.</p>
      )}
    </>
  );
}

type FieldProps = { field: string; unit?: string; readings: Reading[]; outline?: Outline<Reading> };

function FieldChart({ field, unit, readings, outline }: FieldProps) {
  const inUnit = readings.filter(({ units }) => !Object.hasOwn(units ?? {}, field));
  const points = pointsOf(inUnit, field);
  const broken = withGaps(points, undefined, outline && thinnedPause(outline));
  return (
    <div>
      <h3>
        <span class="muted">{field}</span> {!outline && measured(points.at(-1)?.value, unit)}
      </h3>
      <Chart
        label={outline ? `The readings of ${field} in the period` : `The newest readings of ${field}`}
        height={150}
        times={broken.map(({ time }) => time)}
        values={[broken.map(({ value }) => value)]}
        lines={[{ label: field, colour: "accent", dotted: outline !== undefined }]}
        format={(value) => measured(value, unit)}
        span={outline && spanOf(outline.period)}
        range={aroundData}
        onZoom={outline && zoomTo}
      />
      {inUnit.length < readings.length && (
        <p class="muted small">Readings in a former unit are only in the table.</p>
      )}
    </div>
  );
}
