import { useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Mode } from "../../api/types";
import { useAction } from "../../api/useAction";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { useSession } from "../../shell/session";
import { capital } from "../../words/metrics";

const EFFECTS: Record<Mode, string> = {
  normal: "Plans use it when it is the best choice.",
  pinned: "While it lives, plans must use it, even if that breaks a bound.",
  excluded: "No plan uses it. Its failures are still reported.",
  maintenance: "No plan uses it, and its readings and its silence mean nothing.",
};

const MODES = Object.keys(EFFECTS) as Mode[];

/** A mode can move plans, so choosing one only explains it until it is applied. */
export function ModeCard({ id, mode }: { id: string; mode: Mode }) {
  const [chosen, setChosen] = useState<Mode>();
  const { run, failure } = useAction();
  const { mayOperate } = useSession();
  const shown = chosen ?? mode;
  const apply = () =>
    run(() =>
      answer(api.PUT("/api/v1/services/{id}/mode", { params: { path: { id } }, body: { mode: shown } })),
    );
  return (
    <Card title="Mode" note={`now ${mode}`}>
      {mayOperate && (
        <div class="row">
          <select
            aria-label="New mode"
            value={shown}
            onChange={(event) => setChosen(MODES[event.currentTarget.selectedIndex])}
          >
            {MODES.map((one) => (
              <option key={one} value={one}>
                {capital(one)}
              </option>
            ))}
          </select>
          <button
            type="button"
            class="button"
            aria-disabled={shown === mode}
            onClick={() => shown === mode || apply()}
          >
            Apply
          </button>
        </div>
      )}
      <p class="muted small">{EFFECTS[shown]}</p>
      <Failed failure={failure} />
    </Card>
  );
}
