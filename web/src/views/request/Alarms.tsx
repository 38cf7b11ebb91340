import { useState } from "preact/hooks";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { href } from "../../shell/address";
import { useOverview, useSession } from "../../shell/session";
import { AlarmList } from "../alarms/AlarmList";
import { useAlarms } from "../alarms/selection";
import { areStatesCurrent } from "../overview/concerns";

const PAGE = 5;
const KINDS = [
  ["active", "Active"],
  ["cleared", "Cleared"],
] as const;

export function Alarms({ name }: { name: string }) {
  if (useSession().covers(`alarms/${name}`)) return <Covered name={name} />;
  return (
    <Card flush title="Alarms">
      <p class="inset muted small">Your token does not cover this request's alarms. Some may be active.</p>
    </Card>
  );
}

function Covered({ name }: { name: string }) {
  const [{ state, offset }, show] = useState({ state: "active", offset: 0 });
  const { online } = useSession();
  const polled = useAlarms({ request: name, state, offset, limit: PAGE });
  const actions = (
    <>
      <a class="small" href={href("alarms", undefined, { request: name })}>
        All its alarms
      </a>
      <Choice<string>
        label="Which alarms"
        options={KINDS}
        value={state}
        onChoose={(state) => show({ state, offset: 0 })}
      />
    </>
  );
  return (
    <Card flush title="Alarms" actions={actions} stale={!online}>
      <Loaded from={polled}>
        {(found) => (
          <>
            <AlarmList
              ofOneRequest
              found={found}
              empty={<None state={state} isSettled={!polled.stale && found.total === 0} />}
            />
            <Pager
              offset={offset}
              size={PAGE}
              total={found.total}
              onMove={(offset) => show({ state, offset })}
            />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function None({ state, isSettled }: { state: string; isSettled: boolean }) {
  const { online } = useSession();
  const isKnown = areStatesCurrent(useOverview()) && online;
  const text = isKnown ? `No alarm is ${state}.` : "Whether there are any is not known.";
  return <p class="inset muted small">{isSettled ? text : "Loading…"}</p>;
}
