import { useState } from "preact/hooks";
import type { Match } from "../../api/types";
import { Highlighted } from "../../editor/Code";
import { ServiceLink, ServiceLinks } from "../../parts/Links";
import { State } from "../../parts/State";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { Value, Values } from "../../parts/Values";
import { short, shortPattern } from "../../words/names";
import { duration, scalar } from "../../words/numbers";
import { measured } from "../../words/units";
import { newestRevisions } from "./revisions";

/** Beyond these, a row says how many more its evidence holds. */
const MOST_READINGS = 8;

export const SCOPES = [
  ["one", "This one"],
  ["all", "All"],
] as const;

type Props = {
  /** In the order of the stream, with any corrections. */
  matches: readonly Match[];
  keyed: boolean;
  /** They were found by a trial, so they had no plan or state. */
  tried?: boolean;
  oldestFirst?: boolean;
  onOpen?: (open: boolean) => void;
};

export function MatchTable({ matches, keyed, tried, oldestFirst, onOpen }: Props) {
  const [open, setOpen] = useState<string | null>(null);
  const toggle = (match: Match | null) => {
    setOpen(match?.id ?? null);
    onOpen?.(match !== null);
  };
  return (
    <Table
      label={oldestFirst ? "The matches of the period" : "The newest matches"}
      rows={oldestFirst ? newestRevisions(matches) : newestRevisions(matches).reverse()}
      keyOf={({ id }) => id}
      details={{ open, onOpen: toggle, show: (match) => <Evidence match={match} /> }}
      columns={[
        { title: "Ended", cell: ({ end }) => <Clock time={end} /> },
        keyed && { title: "Instance", cell: ({ key }) => short(key ?? "") },
        { title: "Values", cell: (match) => <Gist match={match} /> },
        {
          title: "Lasted",
          number: true,
          wide: true,
          cell: ({ start, end, withdrawn }) =>
            withdrawn ? "–" : duration(Date.parse(end) - Date.parse(start)),
        },
        !tried && { title: "Plan", number: true, cell: ({ plan }) => plan },
      ]}
    />
  );
}

/** What an alarm keeps of the match that raised it is enough. */
type Cited = Pick<Match, "values" | "units" | "evidence" | "evidence_omitted" | "withdrawn">;

export function Evidence({ match: { evidence, evidence_omitted, withdrawn } }: { match: Cited }) {
  if (withdrawn) return <p class="muted">This match no longer holds, given the readings that came late.</p>;
  if (evidence.length === 0)
    return (
      <p class="muted">This match has no single reading as evidence, or your token does not cover it.</p>
    );
  return (
    <ul class="stack tight" aria-label="Evidence">
      {evidence.map(({ signal, service, time, value, unit, raw, combines }) => (
        <li key={`${signal} ${service} ${time}`}>
          <span class="muted">
            <Clock fine time={time} />
          </span>{" "}
          <code>
            <Highlighted text={shortPattern(signal)} />
          </code>{" "}
          {value === null ? (
            "matched"
          ) : (
            <>
              was <strong>{measured(value, unit)}</strong>
            </>
          )}
          {combines ? (
            <>
              , the median of <ServiceLinks ids={combines} most={combines.length} />
            </>
          ) : (
            <>
              , by <ServiceLink id={service} />
            </>
          )}
          {raw !== undefined && <span class="muted">, calibrated from a raw {scalar(raw)}</span>}
        </li>
      ))}
      {evidence_omitted && <li class="muted">{evidence_omitted} more in between are left out.</li>}
    </ul>
  );
}

/** Its labels or, if it has none, its readings. */
export function MatchValues({ match: { values, units, evidence, evidence_omitted } }: { match: Cited }) {
  if (Object.keys(values).length > 0 || evidence.length === 0) return <Values of={values} units={units} />;
  const shown = evidence.slice(0, MOST_READINGS);
  const more = evidence.length - shown.length + (evidence_omitted ?? 0);
  return (
    <>
      {shown.map(({ signal, service, time, value, unit }) => (
        <Value
          key={`${signal} ${service} ${time}`}
          name={shortPattern(signal)}
          text={value === null ? "matched" : measured(value, unit)}
        />
      ))}
      {more > 0 && <span class="muted">and {more} more </span>}
    </>
  );
}

function Gist({ match }: { match: Match }) {
  const { recovered, state, revision, withdrawn } = match;
  if (withdrawn) return <span class="tag neutral">withdrawn</span>;
  return (
    <>
      <MatchValues match={match} />
      {revision && (
        <span class="tag accent" title={`Revision ${revision}, after late readings`}>
          corrected
        </span>
      )}{" "}
      {recovered && !revision && (
        <span class="tag accent" title="Found in the log, after a takeover or a late reading">
          recovered
        </span>
      )}{" "}
      {state !== "ok" && <State of={state} />}
    </>
  );
}
