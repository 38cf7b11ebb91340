import { useCallback, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Instance, RequestDetails } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { PauseButton } from "../../parts/PauseButton";
import { MatchTable, SCOPES } from "./MatchTable";
import { Watermark } from "./Watermark";

type Props = { request: RequestDetails; instance: Instance };

/** Only the newest are fetched, so the cost is the same at any rate of matches. */
export function Matches({ request, instance }: Props) {
  const { name } = request;
  const [paused, setPaused] = useState(false);
  const [scope, setScope] = useState<"one" | "all">("one");
  const key = scope === "one" ? (instance.key ?? undefined) : undefined;
  const { watermark } = scope === "one" ? instance : request;
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/requests/{name}/matches", {
          params: { path: { name }, query: { last: 12, key } },
          signal,
        }),
      ),
    [name, key],
  );
  const choose = (scope: "one" | "all") => {
    setScope(scope);
    setPaused(false);
  };
  const actions = (
    <>
      {instance.key !== null && (
        <Choice label="Matches of" options={SCOPES} value={scope} onChoose={choose} />
      )}
      <PauseButton paused={paused} onChange={setPaused} />
    </>
  );
  return (
    <Card flush title="Matches" note="newest first" actions={actions}>
      <Loaded from={usePoll(paused ? null : ask)}>
        {({ matches }) =>
          matches.length === 0 ? (
            <Empty title="No match yet">Each appears here as it is found, with the readings behind it.</Empty>
          ) : (
            <MatchTable matches={matches} keyed={scope === "all"} onOpen={setPaused} />
          )
        }
      </Loaded>
      {watermark && (
        <div class="ruled">
          <Watermark of={watermark} />
        </div>
      )}
    </Card>
  );
}
