import type { Report } from "../../api/types";
import { RequestLink, ServiceLink } from "../../parts/Links";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { requestHref } from "../../shell/address";
import { short } from "../../words/names";
import { amount, percent } from "../../words/numbers";

export function SensorShares({ rows, from }: { rows: Report["services"]; from: string }) {
  return (
    <Table
      label="Each sensor's uptime"
      rows={rows}
      keyOf={({ id }) => id}
      columns={[
        { title: "Sensor", cell: ({ id }) => <ServiceLink id={id} /> },
        { title: "Uptime", number: true, cell: ({ uptime }) => share(uptime, "no readings") },
        { title: "Completeness", number: true, cell: ({ completeness }) => share(completeness) },
        { title: "Readings", number: true, wide: true, cell: ({ readings }) => amount(readings) },
        {
          title: "Missing",
          number: true,
          wide: true,
          cell: ({ missing }) => (missing === null ? "–" : amount(missing)),
        },
        { title: "Outages", number: true, wide: true, cell: ({ outages }) => amount(outages) },
        rows.some((row) => row.from !== from) && {
          title: "Counted from",
          number: true,
          wide: true,
          cell: (row) => row.from !== from && <Clock time={row.from} />,
        },
      ]}
    />
  );
}

export function RequestShares({ rows }: { rows: Report["requests"] }) {
  return (
    <Table
      label="Each request's time within its bounds"
      rows={rows}
      keyOf={({ name }) => name}
      columns={[
        { title: "Request", cell: ({ name }) => <RequestLink name={name} /> },
        { title: "Within bounds", number: true, cell: ({ ok }) => share(ok, "did not run") },
        { title: "Degraded", number: true, wide: true, cell: ({ degraded }) => share(degraded, "–") },
        { title: "Blind", number: true, cell: ({ blind }) => share(blind, "–") },
        { title: "Instances", number: true, wide: true, cell: ({ instances }) => amount(instances) },
        {
          title: "Worst instance",
          number: true,
          wide: true,
          cell: ({ name, worst_key: key, worst_ok: ok }) =>
            key !== null &&
            ok !== null &&
            ok < 1 && (
              <>
                <a class="name" href={requestHref(name, key)} title={key}>
                  {short(key)}
                </a>{" "}
                {percent(ok)}
              </>
            ),
        },
      ]}
    />
  );
}

function share(value: number | null, otherwise = "unknown") {
  return value === null ? <span class="muted">{otherwise}</span> : percent(value);
}
