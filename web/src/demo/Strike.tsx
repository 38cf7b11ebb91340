import { answer, api } from "../api/client";
import type { Demo } from "../api/types";
import { useAction } from "../api/useAction";
import { Failed } from "../parts/Callout";
import { Icon } from "../parts/Icon";

type Props = { service: string; demo: Demo; onStrike?: () => void };

/** Breaks or mends a sensor of the generated city. The server has to find out for itself. */
export function Strike({ service, demo, onStrike }: Props) {
  const { run, failure } = useAction();
  const fault = demo.faults.find((struck) => struck.service === service)?.fault;
  const actions = [
    ["degrade", "Degrade", fault === undefined],
    ["kill", "Kill", fault !== "dead"],
    ["revive", "Revive", fault !== undefined],
  ] as const;
  return (
    <>
      {actions.map(([action, word, possible]) => (
        <button
          key={action}
          type="button"
          class="button"
          aria-label={`${word} ${service}`}
          aria-disabled={!possible}
          onClick={() =>
            possible &&
            run(() => answer(api.POST("/api/v1/demo", { body: { action, service } })).then(onStrike))
          }
        >
          {word}
        </button>
      ))}
      <Failed failure={failure} />
    </>
  );
}

type ChoiceProps = { offered: readonly string[]; service: string; onChoose: (service: string) => void };

export function SensorChoice({ offered, service, onChoose }: ChoiceProps) {
  return (
    <select aria-label="Sensor" value={service} onChange={(event) => onChoose(event.currentTarget.value)}>
      {offered.map((id) => (
        <option key={id} value={id}>
          {id}
        </option>
      ))}
    </select>
  );
}

export function Burst({ demo, onStart }: { demo: Demo; onStart?: () => void }) {
  const { run, failure } = useAction();
  const running = Boolean(demo.burst_until);
  return (
    <>
      <button
        type="button"
        class="button"
        aria-disabled={running}
        onClick={() =>
          running || run(() => answer(api.POST("/api/v1/demo", { body: { action: "burst" } })).then(onStart))
        }
      >
        <Icon name="bolt" />
        {running ? "A burst is running" : "Start a burst"}
      </button>
      <Failed failure={failure} />
    </>
  );
}
