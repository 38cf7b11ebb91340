import type { RequestSummary } from "../../api/types";
import { State } from "../../parts/State";
import { href } from "../../shell/address";
import { useOverview, useSession } from "../../shell/session";
import { amount, counted } from "../../words/numbers";
import { areStatesCurrent } from "../overview/concerns";

type Props = { request: Pick<RequestSummary, "name" | "state" | "active_alarms">; pill?: boolean };

/** `OK` speaks only of the bounds, so it is left out while an alarm is active, and is not green if one may be. */
export function Standing({ request: { name, state, active_alarms }, pill }: Props) {
  const { online } = useSession();
  const isCurrent = areStatesCurrent(useOverview()) && online;
  const { raised = 0, acknowledged = 0 } = active_alarms ?? {};
  const place = href("alarms", undefined, { request: name });
  const own = () => {
    if (state !== "ok") return <State pill={pill} of={state} />;
    if (!isCurrent) return <State pill={pill} of="unknown" />;
    if (!active_alarms) return <State pill={pill} of="unknown" says="Within bounds, alarms hidden" />;
    return raised + acknowledged === 0 && <State pill={pill} of="ok" />;
  };
  return (
    <span class="row">
      {own()}
      {raised > 0 && (
        <a href={place}>
          <State pill={pill} of="alarm" says={counted(raised, "alarm")} />
        </a>
      )}
      {acknowledged > 0 && (
        <a href={place}>
          <State pill={pill} of="acknowledged" says={`${amount(acknowledged)} acknowledged`} />
        </a>
      )}
    </span>
  );
}
