import { useCallback, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Counts, SetAside } from "../../api/types";
import { useAction } from "../../api/useAction";
import { usePoll } from "../../api/usePoll";
import { DefinitionDialog } from "../../forms/DefinitionDialog";
import { Callout, Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { DeleteButton } from "../../parts/DeleteButton";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Prose } from "../../parts/Prose";
import { Restricted } from "../../parts/Restricted";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { amend, href } from "../../shell/address";
import { amount, counted } from "../../words/numbers";
import { MappingPicker } from "../connections/Pickers";
import { SERVICE } from "../service/form/service";
import { ServicesPage } from "../services/ServicesPage";
import { KeptMessage } from "./KeptMessage";
import { UnknownDevices } from "./UnknownDevices";

const PAGE = 25;

type Selection = { cause?: string; origin?: string; device?: string; number?: number; before?: number };

export function SetAsideView({ query }: { query: URLSearchParams }) {
  return (
    <ServicesPage tab="set-aside">
      <Restricted operator unlimited>
        <Rows key={query.toString()} query={query} />
      </Restricted>
    </ServicesPage>
  );
}

function Rows({ query }: { query: URLSearchParams }) {
  const [cause, origin, device] = ["cause", "origin", "device"].map((name) => query.get(name) ?? undefined);
  const before = Number(query.get("before")) || undefined;
  const [opened, setOpened] = useState<SetAside | null>(null);
  // New rows must not push an open one away.
  const [held, setHeld] = useState<number>();
  const upTo = before ?? held;
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/set-aside", {
          params: { query: { cause, origin, device, before: upTo, limit: PAGE } },
          signal,
        }),
      ),
    [cause, origin, device, upTo],
  );
  const polled = usePoll(ask, 2000);
  const { set_aside: rows = [], total = 0 } = polled.data ?? {};
  const newest = rows[0]?.number;
  const [mapping, setMapping] = useState<string>();
  const [retried, setRetried] = useState<Counts>();
  const [registering, setRegistering] = useState<string>();
  const { run, busy, failure } = useAction();
  const release = () => {
    setOpened(null);
    setHeld(undefined);
  };
  const retry = (selection: Selection) =>
    run(async () => {
      setRetried(undefined);
      setRetried(
        await answer(api.POST("/api/v1/set-aside/retry", { params: { query: { ...selection, mapping } } })),
      );
      release();
    });
  const controls = (selection: Selection, what: string, mayRetry: boolean) => {
    const suffix = selection.number ? "" : " all";
    const discard = async () => {
      await answer(api.DELETE("/api/v1/set-aside", { params: { query: selection } }));
      setRetried(undefined);
      release();
    };
    return (
      <>
        {mayRetry && (
          <button type="button" class="button compact" aria-disabled={busy} onClick={() => retry(selection)}>
            Retry{suffix}
          </button>
        )}
        <DeleteButton compact verb="Discard" label={`Discard${suffix}`} name={what} onDelete={discard}>
          What is discarded can no longer be tried again.
        </DeleteButton>
      </>
    );
  };
  const open = (row: SetAside | null) => {
    setOpened(row);
    setHeld(row && newest ? newest + 1 : undefined);
  };
  const narrowed = [cause, origin, device].filter(Boolean).join(", ");
  const only = (filter: Selection) => href("set-aside", undefined, { cause, origin, device, ...filter });
  return (
    <div class="columns aside top">
      <Card
        flush
        title="Rows set aside"
        note={
          polled.data &&
          `${counted(total, before ? "older entry" : "entry", before ? "older entries" : "entries")}, ${narrowed ? `only ${narrowed}` : "newest first"}${held ? "; not refreshed while one is open" : ""}`
        }
        actions={
          <>
            {(narrowed || before) && (
              <a class="button compact" href={href("set-aside")}>
                Show the newest of all
              </a>
            )}
            {total > 0 &&
              controls({ cause, origin, device, before: upTo }, counted(total, "entry", "entries"), true)}
          </>
        }
      >
        <Loaded from={polled}>
          {() =>
            total === 0 && (narrowed || upTo) ? (
              <Empty icon="search" title={upTo ? "There are no older rows" : "No row fits"} />
            ) : total === 0 ? (
              <Empty icon="check" title={retried ? "Nothing is left" : "Nothing has been set aside"}>
                A row with an unknown service, a bad time or a faulty value would be listed here.
              </Empty>
            ) : (
              <>
                <Table
                  label="The rows"
                  rows={rows}
                  keyOf={({ number }) => number}
                  details={{
                    open: opened?.number ?? null,
                    onOpen: open,
                    show: (row) => (
                      <KeptMessage entry={row}>
                        {controls({ number: row.number }, "this entry", row.message != null)}
                      </KeptMessage>
                    ),
                  }}
                  columns={[
                    { title: "When", cell: ({ time }) => <Clock time={time} /> },
                    {
                      title: "Why",
                      cell: ({ cause, reason, excerpt, rows }) => (
                        <>
                          <a href={only({ cause })}>{cause}</a>
                          {rows != null && ` (${counted(rows, "row")})`}: <Prose text={reason} />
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
                {total > rows.length && (
                  <div class="pager row end">
                    <button
                      type="button"
                      class="button compact"
                      onClick={() => amend({ before: rows.at(-1)?.number })}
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
      <div class="stack">
        <Card title="Retrying">
          <p class="muted small">
            A retry reads the kept messages again, with today's services and mappings. Rows that fail again
            are listed again.
          </p>
          <MappingPicker
            label="Retry with"
            none="The mapping that they came with"
            value={mapping}
            onChange={setMapping}
          />
        </Card>
        <UnknownDevices onRegister={setRegistering} />
      </div>
      {(failure || retried) && (
        <div class="outcome">
          <Failed failure={failure} />
          {retried && <Retried {...retried} />}
        </div>
      )}
      {registering !== undefined && (
        <DefinitionDialog
          of={SERVICE}
          suggestedName={registering}
          onSaved={(device) => retry({ device })}
          onClose={() => setRegistering(undefined)}
        />
      )}
    </div>
  );
}

function Retried({ read, accepted, duplicate, invalid, unrouted, set_aside }: Counts) {
  const again = Math.max(
    invalid + unrouted,
    set_aside.reduce((sum, { count }) => sum + count, 0),
  );
  if (read + again === 0)
    return (
      <Callout tone="warn" title="No row was tried again.">
        No message is kept for these entries.
      </Callout>
    );
  return (
    <Callout
      tone={again > 0 ? "warn" : "good"}
      title={`${counted(accepted, "row")} accepted, ${amount(again)} set aside again.`}
    >
      {duplicate > 0 && `${counted(duplicate, "duplicate")} had been accepted before.`}
    </Callout>
  );
}
