import { Choice } from "../../parts/Choice";
import { lookOf, SEVERITIES } from "../../parts/looks";
import { Search } from "../../parts/Search";
import { amend } from "../../shell/address";
import { short } from "../../words/names";
import { fromLocalInput, toLocalInput } from "../../words/times";
import { HEALTH_KINDS } from "./health";
import { FILTERS, isFiltered, type Selection, STATES } from "./selection";
import { useRequestNames } from "./useRequestNames";

const choose = (changes: Record<string, string | null>) => amend({ ...changes, offset: null });
const UNFILTERED = Object.fromEntries(FILTERS.map((name) => [name, null]));

export function Filters({ selection }: { selection: Selection }) {
  const { state = "all", severity = "", request = "", key, q = "", health } = selection;
  const names = useRequestNames(request);
  const origins = health ? [...HEALTH_KINDS] : names.map((name) => [name, name]);
  return (
    <div class="stack tight">
      <div class="row spread">
        <Choice<string>
          label="State"
          options={STATES}
          value={state}
          onChoose={(state) => choose({ state })}
        />
        <Search label="Search alarms" value={q} onSearch={(q) => choose({ q })} />
      </div>
      <div class="alarm-filters">
        <label class="field">
          Severity
          <select value={severity} onChange={(event) => choose({ severity: event.currentTarget.value })}>
            <option value="">Any</option>
            {SEVERITIES.map((one, rank) => (
              <option key={one} value={one}>
                {lookOf(one).word}
                {rank > 0 && " or higher"}
              </option>
            ))}
          </select>
        </label>
        <label class="field">
          {health ? "Kind" : "Request"}
          <select
            value={request}
            onChange={(event) => choose({ request: event.currentTarget.value, key: null })}
          >
            <option value="">Any</option>
            {origins.map(([value, text]) => (
              <option key={value} value={value}>
                {text}
              </option>
            ))}
          </select>
        </label>
        <Instant label="Raised from" name="from" selection={selection} />
        <Instant label="Raised before" name="to" selection={selection} />
        {isFiltered(selection) && (
          <button type="button" class="button" onClick={() => choose(UNFILTERED)}>
            Clear the filters
          </button>
        )}
      </div>
      {key && <p class="muted small">Only the alarms of {short(key)} are listed.</p>}
    </div>
  );
}

function Instant({ label, name, selection }: { label: string; name: "from" | "to"; selection: Selection }) {
  return (
    <label class="field">
      {label}
      <input
        type="datetime-local"
        max="9999-12-31T23:59"
        value={toLocalInput(selection[name])}
        onChange={({ currentTarget: { value, validity } }) =>
          // Half a date must not empty the field that it is being typed into.
          validity.badInput || choose({ [name]: fromLocalInput(value) ?? null })
        }
      />
    </label>
  );
}
