import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Listing } from "../../api/types";
import { useDirectory } from "../../api/useDirectory";
import { usePoll } from "../../api/usePoll";
import { countUnheard, standing } from "../../api/useStatuses";
import { MapCard } from "../../map/MapCard";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Empty } from "../../parts/Empty";
import { ServiceLink } from "../../parts/Links";
import { Loaded } from "../../parts/Loaded";
import { lookOf, STATUSES } from "../../parts/looks";
import { Pager } from "../../parts/Pager";
import { Search } from "../../parts/Search";
import { Mark, State } from "../../parts/State";
import { type Column, Table } from "../../parts/Table";
import { Ago } from "../../parts/Time";
import { ViewButton } from "../../parts/ViewButton";
import { amend, offsetOf } from "../../shell/address";
import { amount, counted, evenPercent } from "../../words/numbers";
import { ServicesPage } from "./ServicesPage";

const PAGE = 14;

const COLUMNS: Column<Listing>[] = [
  {
    title: "Service",
    cell: ({ id, mode }) => (
      <>
        <ServiceLink id={id} />{" "}
        {(mode === "pinned" || mode === "excluded") && <span class="tag neutral">{mode}</span>}
      </>
    ),
  },
  { title: "Status", cell: (service) => <State of={standing(service)} /> },
  {
    title: "Observes",
    wide: true,
    cell: ({ properties }) => (
      <span class="muted clip properties" title={properties.join(", ")}>
        {properties.join(", ") || "a pattern"}
      </span>
    ),
  },
  {
    title: "Accuracy",
    number: true,
    cell: ({ accuracy }) => (accuracy == null ? "–" : evenPercent(accuracy)),
  },
  {
    title: "Used by",
    number: true,
    wide: true,
    cell: ({ users }) => (users ? amount(users) : <span class="muted">–</span>),
  },
  {
    title: "Last reading",
    number: true,
    wide: true,
    cell: ({ last_reading }) => (
      <span class="muted">{last_reading ? <Ago time={last_reading} /> : "never"}</span>
    ),
  },
];

export function ServicesView({ query }: { query: URLSearchParams }) {
  const q = query.get("q") ?? "";
  const status = STATUSES.find((status) => status === query.get("status"));
  const offset = offsetOf(query);
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/directory", {
          params: { query: { q, status, offset, sort: "status", limit: PAGE } },
          signal,
        }),
      ),
    [q, status, offset],
  );
  const polled = usePoll(ask);
  const directory = useDirectory(q);
  const counts = polled.data?.counts;
  if (polled.data?.total === 0 && !polled.stale && !q && !status) {
    return (
      <ServicesPage tab="services">
        <div class="card">
          <Empty
            icon="service"
            title="No services yet"
            actions={
              <ViewButton view="import" primary>
                Import a CSV
              </ViewButton>
            }
          >
            Sensors appear here once an operator has imported a table of them.
          </Empty>
        </div>
      </ServicesPage>
    );
  }
  const tally = (of: string, count: number | undefined) => (
    <>
      <Mark of={of} />
      {lookOf(of).word} {count !== undefined && amount(count)}{" "}
    </>
  );
  // The server selects those that have sent nothing together with those that are up.
  const unheard = Math.min(countUnheard(directory.data), counts?.up ?? 0);
  const up = counts && directory.data && counts.up - unheard;
  const upOrUnheard = (
    <>
      {(up !== 0 || unheard === 0) && tally("up", up)}
      {unheard > 0 && tally("unheard", unheard)}
    </>
  );
  const filters = STATUSES.map(
    (one) => [one, one === "up" ? upOrUnheard : tally(one, counts?.[one])] as const,
  );
  return (
    <ServicesPage tab="services">
      <div class="row spread">
        <Search
          label="Search by id, place, property or class"
          value={q}
          onSearch={(q) => amend({ q, offset: null })}
        />
        <Choice
          label="Status"
          options={[["", "All"], ...filters]}
          value={status ?? ""}
          onChoose={(status) => amend({ status, offset: null })}
        />
      </div>
      <div class="columns directory">
        <Card
          flush
          title="Directory"
          note={polled.data && `${counted(polled.data.total, "service")}, worst first`}
        >
          <Loaded from={polled}>
            {({ services, total }) => (
              <>
                {total === 0 ? (
                  <Empty icon="search" title="No service fits">
                    Try fewer words, or another status.
                  </Empty>
                ) : (
                  <Table label="Services" rows={services} columns={COLUMNS} keyOf={({ id }) => id} />
                )}
                <Pager offset={offset} size={PAGE} total={total} onMove={(offset) => amend({ offset })} />
              </>
            )}
          </Loaded>
        </Card>
        <MapCard from={directory} status={status} />
      </div>
    </ServicesPage>
  );
}
