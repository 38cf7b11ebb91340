import { useState } from "preact/hooks";
import type { History } from "../../api/types";
import type { Polled } from "../../api/usePoll";
import { PlanGraph } from "../../graph/PlanGraph";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { type Column, Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { amend } from "../../shell/address";
import { causeText, stepText, swapped } from "../../words/changes";
import { listed } from "../../words/names";
import { duration } from "../../words/numbers";

type Entry = History["changes"][number];

const PAGE = 6;

const COLUMNS: Column<Entry>[] = [
  {
    title: "Plan",
    cell: ({ change }) => (
      <span class="flag">
        <span class="unseen">Plan </span>
        {change.plan}
      </span>
    ),
  },
  { title: "When", cell: ({ change }) => <Clock time={change.decided} /> },
  { title: "Why", cell: ({ change }) => causeText(change) },
  {
    title: "New members",
    wide: true,
    cell: ({ change }) => listed(swapped(change).joined) || <span class="muted">same members</span>,
  },
  { title: "Took", number: true, wide: true, cell: ({ change }) => duration(change.micros / 1000) },
];

export function Changes({ history, query }: { history: Polled<History>; query: URLSearchParams }) {
  const open = Number(query.get("change")) || null;
  const [moved, setMoved] = useState<number>();
  const move = (offset: number) => {
    setMoved(offset);
    amend({ change: null });
  };
  return (
    <Card flush title="Changes of plan" note="open one to compare the old and the new">
      <Loaded from={history}>
        {({ changes }) => {
          if (changes.length === 0) return <Empty title="No change of plan yet" />;
          const rows = changes.toReversed();
          const at = rows.findIndex(({ change }) => change.plan === open);
          const offset = at >= 0 ? at - (at % PAGE) : (moved ?? 0);
          const details = {
            open,
            onOpen: (entry: Entry | null) => amend({ change: entry?.change.plan }),
            show: (entry: Entry) => <Comparison entry={entry} />,
          };
          return (
            <>
              <Table
                label="Changes"
                rows={rows.slice(offset, offset + PAGE)}
                columns={COLUMNS}
                keyOf={({ change }) => change.plan}
                details={details}
              />
              <Pager offset={offset} size={PAGE} total={rows.length} onMove={move} />
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

function Comparison({ entry: { change, old, new: next } }: { entry: Entry }) {
  const { left, joined } = swapped(change);
  const step = stepText(change);
  return (
    <div class="comparison">
      <p>
        {step && `The remedy: ${step}. `}
        The new plan gives the matches from <Clock fine time={change.time} /> on
        {["silence", "down", "fault"].includes(change.cause) &&
          ", so the time until the failure was noticed is filled in from the log"}
        .
      </p>
      {old && (
        <>
          <h3>Before</h3>
          <PlanGraph label="The old plan" tree={old} left={left} />
        </>
      )}
      <h3>After</h3>
      <PlanGraph label="The new plan" tree={next} joined={joined} />
    </div>
  );
}
