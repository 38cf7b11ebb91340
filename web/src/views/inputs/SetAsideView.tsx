import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Prose } from "../../parts/Prose";
import { Restricted } from "../../parts/Restricted";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { amend, href } from "../../shell/address";
import { ServicesPage } from "../services/ServicesPage";

const PAGE = 25;
/** The row beyond the page tells whether there is another page. */
const FETCHED = PAGE + 1;

export function SetAsideView({ query }: { query: URLSearchParams }) {
  return (
    <ServicesPage tab="set-aside">
      <Restricted operator unlimited>
        <Rows query={query} />
      </Restricted>
    </ServicesPage>
  );
}

function Rows({ query }: { query: URLSearchParams }) {
  const cause = query.get("cause") ?? undefined;
  const origin = query.get("origin") ?? undefined;
  const before = Number(query.get("before")) || undefined;
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/set-aside", {
          params: { query: { cause, origin, before, limit: FETCHED } },
          signal,
        }),
      ),
    [cause, origin, before],
  );
  const narrowed = [cause, origin].filter(Boolean).join(", ");
  const only = (filter: Record<string, string>) => href("set-aside", undefined, { cause, origin, ...filter });
  return (
    <Card
      flush
      title="Rows set aside"
      note={narrowed ? `only ${narrowed}` : "newest first"}
      actions={
        (narrowed || before) && (
          <a class="button compact" href={href("set-aside")}>
            Show the newest of all
          </a>
        )
      }
    >
      <Loaded from={usePoll(ask, 2000)}>
        {({ set_aside: rows }) =>
          rows.length === 0 && (narrowed || before) ? (
            <Empty icon="search" title={before ? "There are no older rows" : "No row fits"} />
          ) : rows.length === 0 ? (
            <Empty icon="check" title="Nothing has been set aside">
              A row with an unknown service, a bad time or a faulty value would be listed here.
            </Empty>
          ) : (
            <>
              <Table
                label="The rows"
                rows={rows.slice(0, PAGE)}
                keyOf={({ number }) => number}
                columns={[
                  { title: "When", wide: true, cell: ({ time }) => <Clock time={time} /> },
                  { title: "Cause", cell: ({ cause }) => <a href={only({ cause })}>{cause}</a> },
                  {
                    title: "Why",
                    cell: ({ reason, excerpt }) => (
                      <>
                        <Prose text={reason} />
                        <code class="excerpt">{excerpt}</code>
                      </>
                    ),
                  },
                  {
                    title: "From",
                    wide: true,
                    cell: ({ origin, topic, line }) => (
                      <>
                        <a href={only({ origin })}>{origin}</a>{" "}
                        <span class="muted">
                          {topic} {line && `line ${line}`}
                        </span>
                      </>
                    ),
                  },
                ]}
              />
              {rows.length > PAGE && (
                <div class="pager row end">
                  <button
                    type="button"
                    class="button compact"
                    onClick={() => amend({ before: rows[PAGE - 1]?.number })}
                  >
                    Older
                  </button>
                </div>
              )}
            </>
          )
        }
      </Loaded>
    </Card>
  );
}
