import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import { useAction } from "../../api/useAction";
import { usePoll } from "../../api/usePoll";
import { Code } from "../../editor/Code";
import { JSON_TEXT } from "../../editor/grammars";
import { spread } from "../../forms/json";
import { Callout, Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { DeleteButton } from "../../parts/DeleteButton";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { Prose } from "../../parts/Prose";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { amount, counted } from "../../words/numbers";

const PAGE = 10;

/** The entries that a subscription's receiver has refused for good. */
export function Refused({ name }: { name: string }) {
  const [offset, setOffset] = useState(0);
  const [open, setOpen] = useState<string | null>(null);
  const [resent, setResent] = useState<{ accepted: number; left: number; detail: string | null }>();
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => box.current?.scrollIntoView({ block: "nearest" }), []);
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/subscriptions/{name}/refused", {
          params: { path: { name }, query: { offset, limit: PAGE } },
          signal,
        }),
      ),
    [name, offset],
  );
  const polled = usePoll(ask, 2000);
  const { run, busy, failure } = useAction();
  const controls = (what: string, id?: string) => {
    const options = { params: { path: { name }, query: { id } } };
    const retry = async () => {
      setResent(undefined);
      setResent(await answer(api.POST("/api/v1/subscriptions/{name}/refused/retry", options)));
    };
    const discard = async () => {
      await answer(api.DELETE("/api/v1/subscriptions/{name}/refused", options));
      setResent(undefined);
    };
    return (
      <div class="row end">
        <button type="button" class="button compact" aria-disabled={busy} onClick={() => run(retry)}>
          {id ? "Retry" : "Retry all"}
        </button>
        <DeleteButton
          compact
          verb="Discard"
          label={id ? "Discard" : "Discard all"}
          name={what}
          onDelete={discard}
        >
          What is discarded is never delivered to this receiver.
        </DeleteButton>
      </div>
    );
  };
  const total = polled.data?.total ?? 0;
  return (
    <div ref={box} class="stack">
      <Card
        flush
        title={`Refused by ${name}`}
        note="oldest first"
        actions={total > 0 && controls(counted(total, "entry", "entries"))}
      >
        <Loaded from={polled}>
          {({ refused }) => (
            <>
              {total === 0 ? (
                <Empty title="No refused entry is kept" />
              ) : (
                <Table
                  label="The refused entries"
                  rows={refused}
                  keyOf={({ id }) => id}
                  details={{
                    open,
                    onOpen: (row) => setOpen(row?.id ?? null),
                    show: ({ entry, id }) => (
                      <div class="stack tight">
                        <Code label="The entry" grammar={JSON_TEXT} text={spread(entry)} />
                        {controls("this entry", id)}
                      </div>
                    ),
                  }}
                  columns={[
                    { title: "When", cell: ({ time }) => <Clock time={time} /> },
                    { title: "Why", cell: ({ reason }) => <Prose text={reason} /> },
                  ]}
                />
              )}
              <Pager offset={offset} size={PAGE} total={total} onMove={setOffset} />
            </>
          )}
        </Loaded>
      </Card>
      <Failed failure={failure} />
      {resent && (
        <Callout
          tone={resent.left > 0 || resent.detail ? "warn" : "good"}
          title={`${amount(resent.accepted)} accepted, ${amount(resent.left)} still refused.`}
        >
          {resent.detail && <Prose text={resent.detail} />}
        </Callout>
      )}
    </div>
  );
}
