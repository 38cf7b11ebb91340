import type { RequestDetails } from "../../api/types";
import { Callout } from "../../parts/Callout";
import { counted } from "../../words/numbers";

type Props = { request: RequestDetails; accepted: boolean; onAccept: (accepted: boolean) => void };

/** Asks before a request loses its `clear`. */
export function AlarmLoss({ request: { name, active_alarms: alarms }, accepted, onAccept }: Props) {
  const active = alarms ? alarms.raised + alarms.acknowledged : 0;
  return (
    <>
      <Callout tone="warn" title={`Without \`clear\`, ${name} will raise no more alarms.`}>
        {active > 0 && `Saving clears its ${counted(active, "active alarm")}.`}
      </Callout>
      <label class="check">
        <input
          type="checkbox"
          checked={accepted}
          onChange={(event) => onAccept(event.currentTarget.checked)}
        />
        Save it without alarms
      </label>
    </>
  );
}
