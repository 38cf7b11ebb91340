import type { Alarm } from "../../api/types";
import { Clock } from "../../parts/Time";
import { href } from "../../shell/address";
import { useSession } from "../../shell/session";
import { counted } from "../../words/numbers";
import { Evidence, MatchValues } from "../request/MatchTable";
import { HEALTH_KINDS } from "./health";

const ENDINGS: Record<string, string> = {
  quiet: "because it had stopped matching",
  pattern: "because its clearing pattern matched",
  edited: "because an edit took away its request's clear clause",
  removed: "because its request or instance was removed",
  withdrawn: "because late readings withdrew all its matches",
};

export function AlarmDetails({ alarm, onSilence }: { alarm: Alarm; onSilence: () => void }) {
  const { id, count, last, reminders, acknowledged, cleared, silenced, silenced_until } = alarm;
  const { mayOperate } = useSession();
  const health = HEALTH_KINDS.has(alarm.request);
  return (
    <div class="details stack tight">
      {!health && cleared?.cause !== "withdrawn" && (
        <>
          <p>
            <MatchValues match={alarm} />
          </p>
          <p>
            It holds {counted(count, "match", "matches")}, the last at <Clock time={last} />. It was raised
            by:
          </p>
          <Evidence match={alarm} />
        </>
      )}
      {acknowledged && (
        <p>
          It was acknowledged by <strong>{acknowledged.by}</strong> at <Clock time={acknowledged.time} />.
        </p>
      )}
      {reminders > 0 && <p>It has had {counted(reminders, "reminder")}.</p>}
      {silenced && <p>It was raised under a silence, so no subscriber has been notified.</p>}
      {silenced_until && (
        <p>
          It is silenced until <Clock time={silenced_until} />.
        </p>
      )}
      {cleared && (
        <p>
          It cleared at <Clock time={cleared.time} />{" "}
          {health ? "because its cause had gone" : (ENDINGS[cleared.cause] ?? `(${cleared.cause})`)}.
        </p>
      )}
      <div class="row">
        {mayOperate && (
          <button type="button" class="button compact" onClick={onSilence}>
            Silence…
          </button>
        )}
        <a href={href("alarms", undefined, { health: health ? "true" : null, alarm: id })}>
          Link to this alarm
        </a>
      </div>
    </div>
  );
}
