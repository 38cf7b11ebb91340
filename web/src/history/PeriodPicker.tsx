import { useState } from "preact/hooks";
import { Choice } from "../parts/Choice";
import { toLocalInput } from "../words/times";
import { between, type Chosen, choosePeriod, type Period, PRESETS } from "./period";
import "./history.css";

const OPTIONS = [...PRESETS.map(({ name, label }) => [name, label] as const), ["custom", "Custom"] as const];

const local = (time: string) => toLocalInput(time, true);

type Props = {
  chosen: Chosen;
  /** Whether the view shows its newest entries in place of a period. Undefined if it cannot. */
  live?: boolean;
};

export function PeriodPicker({ chosen: { period, preset, renew }, live }: Props) {
  const choose = (name: string) => {
    choosePeriod(name === "live" ? null : name === "custom" ? period : name);
    renew();
  };
  return (
    <div class="period row">
      <Choice<string>
        label="Period"
        options={live === undefined ? OPTIONS : [["live", "Live"], ...OPTIONS]}
        value={live ? "live" : (preset?.name ?? "custom")}
        onChoose={choose}
      />
      {preset ? (
        !live && (
          <button type="button" class="button" onClick={renew}>
            Refresh
          </button>
        )
      ) : (
        <Ends key={period.from + period.to} period={period} onShow={renew} />
      )}
    </div>
  );
}

function Ends({ period, onShow }: { period: Period; onShow: () => void }) {
  const [from, setFrom] = useState(local(period.from));
  const [to, setTo] = useState(local(period.to));
  const [isRefused, setRefused] = useState(false);
  const show = (event: Event) => {
    event.preventDefault();
    // An end that is left alone keeps its milliseconds, and its side of a change of the clocks.
    const instant = (typed: string, old: string) => Date.parse(typed === local(old) ? old : typed);
    const ends = [instant(from, period.from), instant(to, period.to)] as const;
    const isInOrder = ends[0] < ends[1];
    setRefused(!isInOrder);
    if (!isInOrder) return;
    choosePeriod(between(...ends));
    onShow();
  };
  return (
    <form class="row" onSubmit={show}>
      <End label="From" value={from} onEdit={setFrom} />
      <End label="To" value={to} onEdit={setTo} />
      <button type="submit" class="button">
        Show
      </button>
      {isRefused && (
        <span class="toned bad small" role="alert">
          From must be before To.
        </span>
      )}
    </form>
  );
}

function End({ label, value, onEdit }: { label: string; value: string; onEdit: (value: string) => void }) {
  return (
    <label class="check">
      {label}
      <input
        type="datetime-local"
        required
        step={1}
        max="9999-12-31T23:59:59"
        value={value}
        onInput={(event) => onEdit(event.currentTarget.value)}
      />
    </label>
  );
}
