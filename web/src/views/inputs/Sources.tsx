import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Loaded } from "../../parts/Loaded";
import { State } from "../../parts/State";
import { Table } from "../../parts/Table";
import { href } from "../../shell/address";
import { amount } from "../../words/numbers";

export function Sources() {
  const ask = useCallback((signal: AbortSignal) => answer(api.GET("/api/v1/sources", { signal })), []);
  return (
    <Card flush title="Sources" note="brokers' topics and polled addresses">
      <Loaded from={usePoll(ask, 2000)}>
        {({ sources }) =>
          sources.length === 0 ? (
            <p class="inset muted small">None is set up.</p>
          ) : (
            <Table
              label="The sources"
              rows={sources}
              keyOf={({ name }) => name}
              columns={[
                {
                  title: "Source",
                  cell: ({ name, live }) => (
                    <>
                      <strong>{name}</strong> <span class="muted">{live.detail}</span>
                    </>
                  ),
                },
                { title: "Status", cell: ({ live }) => <State of={live.status} /> },
                {
                  title: "Accepted",
                  number: true,
                  wide: true,
                  cell: ({ live }) => amount(live.accepted),
                },
                {
                  title: "Set aside",
                  number: true,
                  cell: ({ name, live }) => (
                    <a href={href("set-aside", undefined, { origin: `sources/${name}` })}>
                      {amount(live.invalid + live.unrouted)}
                    </a>
                  ),
                },
              ]}
            />
          )
        }
      </Loaded>
    </Card>
  );
}
