import type { Load } from "../../api/types";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { RequestLink, ServiceLink } from "../../parts/Links";
import { type Column, Table } from "../../parts/Table";
import { amount } from "../../words/numbers";

type Loaded = Pick<Load["streams"][number], "load" | "priority">;

const count = (value: number) => (value > 0 ? amount(value) : <span class="muted">–</span>);

const FIGURES: Column<Loaded>[] = [
  {
    title: "Priority",
    cell: ({ priority }) => (priority === "normal" ? <span class="muted">normal</span> : priority),
  },
  { title: "Input/s", number: true, cell: ({ load }) => count(load.input_rate) },
  { title: "Backlog", number: true, cell: ({ load }) => count(load.backlog) },
  { title: "Shed", number: true, cell: ({ load }) => count(load.events.shed) },
  { title: "Refused", number: true, cell: ({ load }) => count(load.events.refused) },
];

export function Busiest({ load: { requests, request_count, streams, stream_count } }: { load: Load }) {
  return (
    <div class="columns top">
      <Card flush title="Busiest requests" note={`${requests.length} of ${amount(request_count)}`}>
        {requests.length === 0 ? (
          <Empty title="No request is running" />
        ) : (
          <Table<Load["requests"][number]>
            label="Load by request"
            rows={requests}
            keyOf={({ name }) => name}
            columns={[{ title: "Request", cell: ({ name }) => <RequestLink name={name} /> }, ...FIGURES]}
          />
        )}
      </Card>
      <Card flush title="Busiest streams" note={`${streams.length} of ${amount(stream_count)}`}>
        {streams.length === 0 ? (
          <Empty title="No readings have come" />
        ) : (
          <Table<Load["streams"][number]>
            label="Load by stream"
            rows={streams}
            keyOf={({ id }) => id}
            columns={[{ title: "Service", cell: ({ id }) => <ServiceLink id={id} /> }, ...FIGURES]}
          />
        )}
      </Card>
    </div>
  );
}
