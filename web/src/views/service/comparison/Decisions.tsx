// The latest outvotes and filled gaps, newest first.

import { useState } from "preact/hooks";
import type { Comparison } from "../../../api/types";
import { ServiceLink, ServiceLinks } from "../../../parts/Links";
import { Pager } from "../../../parts/Pager";
import { type Column, Table } from "../../../parts/Table";
import { Clock } from "../../../parts/Time";
import { amount } from "../../../words/numbers";
import { differenceText } from "./words";

const PAGE = 5;

export function Outvotes({ of: { outvotes, unit, field } }: { of: Comparison }) {
  return (
    <Latest
      label={`Outvotes of ${field}`}
      rows={outvotes}
      columns={[
        { title: "Outvoted from", cell: ({ from }) => <Clock time={from} /> },
        { title: "Until", cell: ({ until }) => (until ? <Clock time={until} /> : "now") },
        { title: "Decided", wide: true, cell: ({ decided }) => <Clock time={decided} /> },
        {
          title: "By",
          cell: ({ by }) => (
            <span>
              <ServiceLinks ids={by} most={by.length} />
            </span>
          ),
        },
        { title: "It read", number: true, cell: ({ difference }) => differenceText(difference, unit) },
      ]}
    />
  );
}

export function Fills({ of: { fills, field } }: { of: Comparison }) {
  return (
    <Latest
      label={`Filled gaps of ${field}`}
      rows={fills}
      columns={[
        { title: "Filled from", cell: ({ first }) => <Clock time={first} /> },
        { title: "To", cell: ({ last }) => <Clock time={last} /> },
        { title: "Stand-in", cell: ({ service }) => <ServiceLink id={service} /> },
        { title: "Readings", number: true, cell: ({ readings }) => amount(readings) },
      ]}
    />
  );
}

function Latest<Row>({ label, rows, columns }: { label: string; rows: Row[]; columns: Column<Row>[] }) {
  const [offset, setOffset] = useState(0);
  if (rows.length === 0) return null;
  const shown = rows.toReversed().slice(offset, offset + PAGE);
  return (
    <div class="ruled">
      <Table label={label} rows={shown} columns={columns} keyOf={(_, index) => index} />
      <Pager offset={offset} size={PAGE} total={rows.length} onMove={setOffset} />
    </div>
  );
}
