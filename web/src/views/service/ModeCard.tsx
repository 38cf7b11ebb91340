import { useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Mode } from "../../api/types";
import { useAction } from "../../api/useAction";
import { SelectField, TextField } from "../../forms/Fields";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { useSession } from "../../shell/session";
import { capital } from "../../words/metrics";
import { clockText, fromLocalInput } from "../../words/times";

const EFFECTS: Record<Mode, string> = {
  normal: "Plans use it when it is the best choice.",
  pinned: "While it is working, plans must use it, even if that breaks a bound.",
  excluded: "No plan uses it. Its failures are still reported.",
  maintenance: "No plan uses it, and its readings and any silence are ignored.",
};

const MODES = Object.keys(EFFECTS) as Mode[];

/** A duration, or `until` for a time of the user's choice. */
const ENDS = [
  ["", "When it is changed"],
  ["1h", "In 1 hour"],
  ["8h", "In 8 hours"],
  ["1d", "In 1 day"],
  ["7d", "In 7 days"],
  ["until", "At a time"],
] as const;

/** A mode can move plans, so choosing one only explains it until it is applied. */
export function ModeCard({ id, mode, until }: { id: string; mode: Mode; until?: string | null }) {
  const [chosen, setChosen] = useState<Mode>();
  const { run, failure } = useAction();
  const { mayOperate } = useSession();
  const shown = chosen ?? mode;
  const [end, setEnd] = useState("");
  const [time, setTime] = useState<string>();
  // The same mode again changes or removes its end.
  const changes = shown !== mode || end !== "" || (chosen !== undefined && until != null);
  const apply = (event: Event) => {
    event.preventDefault();
    if (!changes) return;
    const ending = end === "until" ? { until: fromLocalInput(time ?? "") } : { for: end || undefined };
    void run(async () => {
      const body = { mode: shown, ...ending };
      await answer(api.PUT("/api/v1/services/{id}/mode", { params: { path: { id } }, body }));
      setChosen(undefined);
      setEnd("");
    });
  };
  return (
    <Card title="Mode" note={`now ${mode}${until ? `, until ${clockText(until)}` : ""}`}>
      {mayOperate && (
        <form class="stack tight" onSubmit={apply}>
          <SelectField
            label="New mode"
            options={MODES.map((one) => [one, capital(one)])}
            value={shown}
            onChange={setChosen}
          />
          <SelectField
            label="Ends"
            hint={end && "It then returns to its previous mode."}
            options={ENDS}
            value={end}
            onChange={(end) => {
              setEnd(end);
              setChosen(shown);
            }}
          />
          {end === "until" && (
            <TextField required type="datetime-local" label="Time" value={time} onChange={setTime} />
          )}
          <div class="row">
            <button type="submit" class="button" aria-disabled={!changes}>
              Apply
            </button>
          </div>
        </form>
      )}
      <p class="muted small">{EFFECTS[shown]}</p>
      <Failed failure={failure} />
    </Card>
  );
}
