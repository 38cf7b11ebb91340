import { useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Alarm } from "../../api/types";
import { useAction } from "../../api/useAction";
import { Failed } from "../../parts/Callout";
import { Icon } from "../../parts/Icon";
import { PlaceLink } from "../../parts/PlaceLink";
import { RowButton } from "../../parts/RowButton";
import { State } from "../../parts/State";
import { Clock } from "../../parts/Time";
import { useSession } from "../../shell/session";
import { short } from "../../words/names";
import { withLocalTimes } from "../../words/prose";
import { AlarmDetails } from "./AlarmDetails";
import { causeOf, HEALTH_KINDS } from "./health";

export type RowOptions = {
  /** The person who acknowledges and silences, if they have said. */
  by?: string;
  /** The list is of one request, which need not be named again. */
  ofOneRequest?: boolean;
  opened?: boolean;
  ticks?: { ids: ReadonlySet<string>; onTick: (id: string, ticked: boolean) => void };
};

type Props = RowOptions & { alarm: Alarm; gone: boolean; onSilence: () => void };

export function AlarmRow({ alarm: listed, gone, by, ofOneRequest, opened = false, ticks, onSilence }: Props) {
  const { mayOperate } = useSession();
  const [open, setOpen] = useState(opened);
  const [reply, setReply] = useState<Alarm>();
  const { run, busy, failure } = useAction();
  // An acknowledged alarm may leave the list, which then never tells of the acknowledgement.
  const alarm = reply && listed.state === "raised" ? { ...listed, ...reply } : listed;
  const { id, request, severity, state, acknowledged, cleared } = alarm;
  const summary = HEALTH_KINDS.has(request) ? withLocalTimes(alarm.summary) : alarm.summary;
  const isDue = mayOperate && state === "raised";
  const acknowledge = () =>
    run(async () => {
      const options = { params: { path: { id } }, body: { by } };
      setReply(await answer(api.POST("/api/v1/alarms/{id}/acknowledge", options)));
    });
  return (
    <li>
      <div class="alarm">
        {ticks && (
          <input
            type="checkbox"
            aria-label={`Select ${summary}`}
            disabled={!isDue}
            checked={isDue && ticks.ids.has(id)}
            onChange={(event) => ticks.onTick(id, event.currentTarget.checked)}
          />
        )}
        <div class="gist">
          <span class={`severity ${cleared ? "stale" : ""}`}>
            <State of={severity} />
          </span>
          <p class="summary">{summary}</p>
          <div class="origin muted">
            <button type="button" class="expander" aria-expanded={open} onClick={() => setOpen(!open)}>
              <Icon name="next" />
              <Clock time={alarm.raised} />
            </button>
            <span class="clip">{ofOneRequest ? short(alarm.key ?? "") : <Cause alarm={alarm} />}</span>
            {alarm.silenced_until && <span class="tag neutral">silenced</span>}
          </div>
        </div>
        <div class="handling">
          <State
            of={gone && alarm === listed ? "gone" : cleared?.cause === "withdrawn" ? "withdrawn" : state}
          />
          <div class="seen muted">
            {isDue && (
              <RowButton busy={busy} onPress={acknowledge}>
                Acknowledge
              </RowButton>
            )}
            {acknowledged && (
              <>
                <span class="clip" title={`Acknowledged by ${acknowledged.by}`}>
                  by {acknowledged.by}
                </span>
                <span class="clip">
                  <Clock time={acknowledged.time} />
                </span>
              </>
            )}
          </div>
        </div>
      </div>
      <Failed failure={failure} />
      {open && <AlarmDetails alarm={alarm} onSilence={onSilence} />}
    </li>
  );
}

function Cause({ alarm }: { alarm: Alarm }) {
  const { covers } = useSession();
  const { place, stream } = causeOf(alarm);
  const { request, key } = alarm;
  return (
    <PlaceLink to={stream && !covers(stream) ? undefined : place} title={key ?? undefined}>
      {HEALTH_KINDS.get(request) ?? request}
      {key && ` · ${short(key)}`}
    </PlaceLink>
  );
}
