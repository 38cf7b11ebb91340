import { useState } from "preact/hooks";
import type { Explanation } from "../../api/types";
import { ServiceLink } from "../../parts/Links";
import { Pager } from "../../parts/Pager";
import { type Column, Table } from "../../parts/Table";
import { metricName, metricValue } from "../../words/metrics";

type Member = Explanation["members"][number];

const PAGE = 10;

const figure = (metric: string, wide: boolean): Column<Member> => ({
  title: metricName(metric),
  wide,
  cell: ({ figures }) => {
    const known = figures[metric];
    if (!known || known.origin === "assumed") return <span class="muted">unknown</span>;
    return (
      <>
        {metricValue(metric, known.value)} <span class="muted">{known.origin}</span>
      </>
    );
  },
});

const COLUMNS: Column<Member>[] = [
  { title: "Member", cell: ({ id }) => <ServiceLink id={id} /> },
  figure("accuracy", false),
  figure("latency_ms", true),
  figure("price", true),
  { title: "Stand-ins", number: true, cell: ({ stand_ins }) => stand_ins.length || "none" },
];

export function Members({ members }: { members: Member[] }) {
  const [offset, setOffset] = useState(0);
  return (
    <div class="ruled">
      <Table
        label="Members"
        rows={members.slice(offset, offset + PAGE)}
        columns={COLUMNS}
        keyOf={({ id }) => id}
      />
      <Pager offset={offset} size={PAGE} total={members.length} onMove={setOffset} />
    </div>
  );
}
