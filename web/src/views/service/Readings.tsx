import { useCallback, useState } from "preact/hooks";
import type { Reading } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Chart } from "../../chart/Chart";
import { aroundData } from "../../chart/options";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { Values } from "../../parts/Values";
import { measured } from "../../words/units";
import { newestReadings, pointsOf, withGaps } from "./points";

const FORMS = [
  ["chart", "Chart"],
  ["table", "Table"],
] as const;
const MOST_CHARTS = 4;

export function Readings({ id, units }: { id: string; units: ReadonlyMap<string, string> }) {
  const ask = useCallback((signal: AbortSignal) => newestReadings(id, signal), [id]);
  const polled = usePoll(ask);
  const [form, setForm] = useState<"chart" | "table">("chart");
  const readings = polled.data ?? [];
  const numbers = readings.flatMap(({ values }) =>
    Object.keys(values).filter((field) => typeof values[field] === "number"),
  );
  const fields = [...new Set(numbers)];
  const charted = form === "chart" && fields.length > 0;
  return (
    <Card
      title="Readings"
      note="the newest, as they were sent"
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
                Each appears here as it arrives. An operator finds rows that could not be used under Services,
                Set aside.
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
                  {
                    title: "Values",
                    cell: ({ values }) => <Values of={values} units={Object.fromEntries(units)} />,
                  },
                ]}
              />
            );
          }
          return (
            <>
              {fields.slice(0, MOST_CHARTS).map((field) => (
                <FieldChart key={field} field={field} unit={units.get(field)} readings={readings} />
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

function FieldChart({
  field,
  unit,
  readings,
}: {
  field: string;
  unit: string | undefined;
  readings: Reading[];
}) {
  const points = pointsOf(readings, field);
  const broken = withGaps(points);
  return (
    <div>
      <h3>
        <span class="muted">{field}</span> {measured(points.at(-1)?.value, unit)}
      </h3>
      <Chart
        label={`The newest readings of ${field}`}
        height={150}
        times={broken.map(({ time }) => time)}
        values={[broken.map(({ value }) => value)]}
        lines={[{ label: field, colour: "accent" }]}
        format={(value) => measured(value, unit)}
        range={aroundData}
      />
    </div>
  );
}
