import { useCallback, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Reading } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Chart, seconds } from "../../chart/Chart";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { Values } from "../../parts/Values";
import { compact, scalar } from "../../words/numbers";

const FORMS = [
  ["chart", "Chart"],
  ["table", "Table"],
] as const;
const MOST_CHARTS = 4;

export function Readings({ id }: { id: string }) {
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/services/{id}/readings", { params: { path: { id }, query: { last: 300 } }, signal }),
      ),
    [id],
  );
  const polled = usePoll(ask);
  const [form, setForm] = useState<"chart" | "table">("chart");
  const readings = standing(polled.data?.readings ?? []);
  const numbers = readings.flatMap(({ values }) =>
    Object.keys(values).filter((field) => typeof values[field] === "number"),
  );
  const fields = [...new Set(numbers)];
  const charted = form === "chart" && fields.length > 0;
  return (
    <Card
      title="Readings"
      note="the newest"
      flush={!charted}
      actions={
        fields.length > 0 && <Choice label="Show as" options={FORMS} value={form} onChoose={setForm} />
      }
    >
      <Loaded from={polled}>
        {() => {
          if (readings.length === 0)
            return (
              <Empty title="No readings are logged">
                Post some to <code>/api/v1/events</code>. If you have, look under Set aside.
              </Empty>
            );
          if (!charted) {
            return (
              <Table
                label="The newest readings"
                rows={readings.slice(-12).reverse()}
                keyOf={(_, index) => index}
                columns={[
                  { title: "Time", cell: ({ time }) => <Clock fine time={time} /> },
                  { title: "Values", cell: ({ values }) => <Values of={values} /> },
                ]}
              />
            );
          }
          return (
            <>
              {fields.slice(0, MOST_CHARTS).map((field) => (
                <FieldChart key={field} field={field} readings={readings} />
              ))}
              {fields.length > MOST_CHARTS && (
                <p class="muted small">The table has the other {fields.length - MOST_CHARTS} fields.</p>
              )}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

/** A complex service may withdraw a match. Readings show no id, so all the earlier ones of that time go. */
function standing(readings: Reading[]): Reading[] {
  const withdrawals = new Map(
    readings.flatMap((one, at) => ("withdrawn" in one ? [[one.time, at] as const] : [])),
  );
  return readings.filter(({ time }, at) => at > (withdrawals.get(time) ?? -1));
}

function FieldChart({ field, readings }: { field: string; readings: Reading[] }) {
  const points = readings
    .flatMap(({ time, values: { [field]: value } }) =>
      typeof value === "number" ? [{ time: seconds(time), value }] : [],
    )
    .sort((one, other) => one.time - other.time);
  const broken = withGaps(points);
  return (
    <div>
      <h3>
        <span class="muted">{field}</span> {scalar(points.at(-1)?.value)}
      </h3>
      <Chart
        label={`The newest readings of ${field}`}
        height={150}
        times={broken.map(({ time }) => time)}
        values={[broken.map(({ value }) => value)]}
        lines={[{ label: field, colour: "accent" }]}
        format={compact}
        range={(least, most) => {
          const margin = (most - least) * 0.1 || 1;
          return [least - margin, most + margin];
        }}
      />
    </div>
  );
}

/** A silence must look like one, and not like a straight line. */
function withGaps(points: { time: number; value: number }[]): { time: number; value: number | null }[] {
  const pauses = points.map(({ time }, index) => time - (points[index - 1]?.time ?? time));
  const usual = pauses.toSorted((one, other) => one - other)[Math.floor(pauses.length / 2)] ?? 0;
  return points.flatMap((point, index) =>
    usual > 0 && (pauses[index] ?? 0) > 3.5 * usual
      ? [{ time: point.time - usual, value: null }, point]
      : [point],
  );
}
