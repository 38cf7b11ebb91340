import { useCallback, useRef, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import type { Tried } from "../../api/types";
import { useAnswer } from "../../api/useAnswer";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Loaded } from "../../parts/Loaded";
import { Clock } from "../../parts/Time";
import { counted } from "../../words/numbers";
import { MatchTable } from "../request/MatchTable";

const STRETCHES = [
  ["10m", "10 min"],
  ["1h", "1 h"],
  ["1d", "1 day"],
] as const;

/** A null text is one that is still being typed: the last result stays meanwhile. */
export function Replay({ text }: { text: string | null }) {
  const [replay, setReplay] = useState<(typeof STRETCHES)[number][0]>("1h");
  const checked = useRef("");
  checked.current = text ?? checked.current;
  const settled = checked.current;
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.POST("/api/v1/trials", {
          params: { query: { replay } },
          ...verbatim(settled, "text/plain"),
          signal,
        }),
      ),
    [settled, replay],
  );
  const replayed = useAnswer(settled ? ask : null, 300);
  return (
    <Card
      flush
      title="What would have fired"
      stale={replayed.data && (replayed.stale || text === null)}
      note={(replayed.stale || text === null) && "working…"}
      actions={<Choice label="Stretch of the log" options={STRETCHES} value={replay} onChoose={setReplay} />}
    >
      <Loaded from={replayed}>
        {({ requests }) =>
          requests
            .slice(0, 5)
            .map((request) => <Fired key={request.name} request={request} named={requests.length > 1} />)
        }
      </Loaded>
    </Card>
  );
}

function Fired({ request: { name, replay }, named }: { request: Tried; named: boolean }) {
  if (!replay?.from || !replay.to || replay.readings === 0)
    return <p class="inset muted small">Its services have no logged readings to try it on.</p>;
  const { count, readings, from, to, complete, matches } = replay;
  return (
    <>
      <p class="inset small">
        {named && `${name}: `}
        <strong>{counted(count, "match", "matches")}</strong> in {counted(readings, "logged reading")}, from{" "}
        <Clock time={from} /> to <Clock time={to} />.
        {!complete && " The log holds more than a trial may read, so there may be others."}
      </p>
      {matches.length > 0 && (
        <div class="ruled">
          <MatchTable tried matches={matches.slice(-8)} keyed={matches.some(({ key }) => key !== null)} />
        </div>
      )}
    </>
  );
}
