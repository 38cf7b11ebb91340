import { useCallback, useMemo, useRef, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import type { Tried } from "../../api/types";
import { useAnswer } from "../../api/useAnswer";
import { between } from "../../history/period";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Loaded } from "../../parts/Loaded";
import { Clock } from "../../parts/Time";
import { short } from "../../words/names";
import { counted } from "../../words/numbers";
import { MatchTable } from "../request/MatchTable";
import { Signals } from "../request/signals/Signals";

const STRETCHES = [
  ["10m", "10 min"],
  ["1h", "1 h"],
  ["1d", "1 day"],
  ["7d", "7 days"],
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
      actions={<Choice label="Period to replay" options={STRETCHES} value={replay} onChoose={setReplay} />}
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

function Fired({ request: { name, replay, instances }, named }: { request: Tried; named: boolean }) {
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
      <Charted instances={instances} replay={replay} from={from} to={to} />
      {matches.length > 0 && (
        <div class="ruled">
          <MatchTable tried matches={matches.slice(-8)} keyed={matches.some(({ key }) => key !== null)} />
        </div>
      )}
    </>
  );
}

type ChartedProps = Pick<Tried, "instances"> & {
  replay: NonNullable<Tried["replay"]>;
  from: string;
  to: string;
};

/** One instance's signals over the stretch of a replay. At first, it is one that fired. */
function Charted({ instances, replay: { matches, count }, from, to }: ChartedProps) {
  const [chosen, setChosen] = useState<string>();
  // A period leaves out its end, which is the time of the replay's last reading.
  const period = useMemo(() => between(Date.parse(from), Date.parse(to) + 1), [from, to]);
  const instance =
    instances.find(({ key }) => key === chosen) ??
    instances.find(({ key }) => matches.some((match) => match.key === key)) ??
    instances[0];
  if (!instance) return null;
  return (
    <div class="inset ruled stack tight">
      {instance.key !== null && (
        <label class="check">
          Instance
          <select value={instance.key} onChange={(event) => setChosen(event.currentTarget.value)}>
            {instances.map(({ key }) => (
              <option key={key} value={key ?? ""}>
                {short(key ?? "")}
              </option>
            ))}
          </select>
        </label>
      )}
      <Signals
        plan={instance.explanation}
        matches={matches.filter(({ key }) => key === instance.key)}
        period={period}
      />
      {count > matches.length && matches[0] && (
        <p class="muted small">
          Only the request's last {matches.length} matches are marked, from <Clock time={matches[0].end} />{" "}
          on.
        </p>
      )}
    </div>
  );
}
