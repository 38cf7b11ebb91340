import { lookOf } from "../parts/looks";
import { Mark } from "../parts/State";
import { useSituation } from "../views/overview/useSituation";
import { verdict } from "../views/overview/verdict";
import { compact, counted } from "../words/numbers";
import { href } from "./address";
import { useOverview } from "./session";

const WORDS: Record<string, string> = { good: "Healthy", warn: "Needs a look", bad: "Needs action" };

/** The overview's verdict in brief, so that it is seen from every view. */
export function Health() {
  const situation = useSituation();
  const { state, headline } = verdict(situation);
  if (!situation.online)
    return (
      <span class="state bad" role="status">
        <Mark of="down" />
        Disconnected
      </span>
    );
  const { tone } = lookOf(state ?? "unknown");
  return (
    <span role="status">
      <a class={`state health ${tone}`} href={href("")} title={headline}>
        <Mark of={state ?? "unknown"} />
        {state ? (WORDS[tone] ?? "Partly unknown") : "Idle"}
      </a>
    </span>
  );
}

export function AlarmCount() {
  const { raised, acknowledged } = useOverview().alarms;
  if (raised + acknowledged === 0) return null;
  return (
    <span
      class={`tag count ${raised > 0 ? "bad" : "warn"}`}
      title={`${counted(raised, "alarm")} raised, and ${acknowledged} acknowledged`}
      aria-hidden="true"
    >
      {compact(raised + acknowledged)}
    </span>
  );
}
