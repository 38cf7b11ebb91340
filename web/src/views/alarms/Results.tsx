import { useEffect, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import { Card } from "../../parts/Card";
import { DownloadButton } from "../../parts/DownloadButton";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { amend } from "../../shell/address";
import { useSession } from "../../shell/session";
import { amount } from "../../words/numbers";
import { AlarmList } from "./AlarmList";
import { Bulk } from "./Bulk";
import { NoAlarms } from "./NoAlarms";
import { type Selection, useAlarms } from "./selection";

const PAGE = 25;

type Props = { selection: Selection; offset: number; by: string | undefined };

export function Results({ selection, offset, by }: Props) {
  const { mayOperate, online } = useSession();
  const polled = useAlarms({ ...selection, offset, limit: PAGE });
  const { data } = polled;
  const [ticked, setTicked] = useState<ReadonlySet<string>>(new Set());
  // biome-ignore lint/correctness/useExhaustiveDependencies: ticks must not outlast the list that they were made in
  useEffect(() => setTicked(new Set()), [data?.scope]);
  useEffect(() => {
    const handled = data?.alarms.filter(({ state }) => state !== "raised").map(({ id }) => id) ?? [];
    if (handled.some((id) => ticked.has(id)))
      setTicked(new Set([...ticked].filter((id) => !handled.includes(id))));
  }, [data, ticked]);
  const onTick = (id: string, isTicked: boolean) =>
    setTicked((ids) => new Set(isTicked ? [...ids, id] : [...ids].filter((other) => other !== id)));
  const mayTick = mayOperate && selection.state !== "cleared" && selection.state !== "acknowledged";
  const downloads = (["csv", "jsonl"] as const).map((format) => (
    <DownloadButton
      key={format}
      label={format === "csv" ? "Download CSV" : "JSON Lines"}
      file={`${selection.health ? "health-alarms" : "alarms"}.${format}`}
      content={() =>
        answer(api.GET("/api/v1/alarms", { params: { query: { ...selection, format } }, parseAs: "blob" }))
      }
    />
  ));
  return (
    <Card
      flush
      title={selection.health ? "Health alarms" : "Alarms"}
      note={data && `${amount(data.total)}, newest first`}
      actions={downloads}
      stale={!online}
    >
      <Loaded from={polled}>
        {(found) => (
          <>
            {mayTick && (
              <Bulk selection={selection} found={found} by={by} ticked={ticked} onTick={setTicked} />
            )}
            <AlarmList
              found={found}
              by={by}
              ticks={mayTick ? { ids: ticked, onTick } : undefined}
              empty={
                polled.stale || found.total > 0 ? (
                  <Empty title="Loading…" />
                ) : (
                  <NoAlarms selection={selection} />
                )
              }
            />
            <Pager offset={offset} size={PAGE} total={found.total} onMove={(offset) => amend({ offset })} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
