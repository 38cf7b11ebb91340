import type { Live } from "../../api/types";
import { Card } from "../../parts/Card";
import { Table } from "../../parts/Table";
import { Ago } from "../../parts/Time";
import { inMetricOrder, metricName, metricValue } from "../../words/metrics";
import { percent } from "../../words/numbers";

const ORIGINS: Record<string, string> = {
  declared: "Declared in its description",
  reported: "Reported in an update",
  measured: "Measured from its readings",
  assumed: "Not declared, reported or measured",
};

export function QualityTable({ live: { figures, agreement } }: { live: Live }) {
  return (
    <Card
      flush
      title="Quality"
      note={agreement != null && `${percent(agreement)} of its latest readings agree with its equivalents'`}
    >
      <Table
        label="Its figures"
        rows={inMetricOrder(figures)}
        keyOf={([metric]) => metric}
        columns={[
          { title: "Metric", cell: ([metric]) => metricName(metric) },
          {
            title: "Value",
            number: true,
            cell: ([metric, { value, origin }]) =>
              origin === "assumed" ? (
                <span class="muted">unknown</span>
              ) : (
                <strong>{metricValue(metric, value)}</strong>
              ),
          },
          {
            title: "Origin",
            cell: ([, { origin }]) => <span class="muted">{ORIGINS[origin] ?? origin}</span>,
          },
          {
            title: "Age",
            number: true,
            cell: ([, { time }]) => <span class="muted">{time ? <Ago time={time} /> : "–"}</span>,
          },
        ]}
      />
    </Card>
  );
}
