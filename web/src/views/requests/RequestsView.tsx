import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { RequestSummary } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { RequestLink } from "../../parts/Links";
import { Loaded } from "../../parts/Loaded";
import { Page } from "../../parts/Page";
import { Pager } from "../../parts/Pager";
import { Search } from "../../parts/Search";
import { type Column, Table } from "../../parts/Table";
import { amend, offsetOf } from "../../shell/address";
import { useSession } from "../../shell/session";
import { listed } from "../../words/names";
import { amount } from "../../words/numbers";
import { sentence } from "../../words/prose";
import { NewRequestButton } from "./NewRequestButton";
import { Standing } from "./Standing";

const PAGE = 50;

const COLUMNS: Column<RequestSummary>[] = [
  { title: "Request", cell: ({ name }) => <RequestLink name={name} /> },
  {
    title: "State",
    cell: (request) => <Standing request={request} />,
  },
  {
    title: "Detail",
    wide: true,
    cell: ({ detail, members }) => (
      <span class="muted">
        {sentence(detail) ||
          `Runs on ${listed(members.slice(0, 3))}${members.length > 3 ? " and others" : ""}`}
      </span>
    ),
  },
  {
    title: "Instances OK",
    number: true,
    wide: true,
    cell: ({ states: { ok, degraded, blind } }) => `${amount(ok)} of ${amount(ok + degraded + blind)}`,
  },
  { title: "Matches", number: true, cell: ({ matches }) => amount(matches) },
];

/** The least is the worst. */
function rank({ state, active_alarms }: RequestSummary): number {
  const signs = [
    state === "blind",
    active_alarms?.raised,
    state === "degraded",
    active_alarms?.acknowledged,
    true,
  ];
  return signs.findIndex(Boolean);
}

export function RequestsView({ query }: { query: URLSearchParams }) {
  const { covers } = useSession();
  const search = query.get("q") ?? "";
  const offset = offsetOf(query);
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(api.GET("/api/v1/requests", { params: { query: { brief: true } }, signal })),
    [],
  );
  return (
    <Page
      title="Requests"
      lead="What is being detected, and whether each answer is as good as was asked."
      actions={<NewRequestButton />}
    >
      <Card
        flush
        title="Running"
        note="worst first"
        actions={
          <Search label="Search by name" value={search} onSearch={(q) => amend({ q, offset: null })} />
        }
      >
        <Loaded from={usePoll(ask)}>
          {({ requests }) => {
            const found = requests
              .filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()))
              .sort((one, other) => rank(one) - rank(other));
            if (requests.length === 0 && !covers("requests/*"))
              return <Empty icon="lock" title="None that your token covers" />;
            if (requests.length === 0) {
              return (
                <Empty icon="request" title="No requests yet" actions={<NewRequestButton />}>
                  A request names a pattern of events, and how good its answer must be.
                </Empty>
              );
            }
            if (found.length === 0)
              return (
                <Empty icon="search" title="No request has such a name">
                  Try fewer letters.
                </Empty>
              );
            return (
              <>
                <Table
                  label="Requests"
                  rows={found.slice(offset, offset + PAGE)}
                  columns={COLUMNS}
                  keyOf={({ name }) => name}
                />
                <Pager
                  offset={offset}
                  size={PAGE}
                  total={found.length}
                  onMove={(offset) => amend({ offset })}
                />
              </>
            );
          }}
        </Loaded>
      </Card>
    </Page>
  );
}
