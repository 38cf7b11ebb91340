import { useCallback } from "preact/hooks";
import type { Instance, Match } from "../../api/types";
import { useAnswer } from "../../api/useAnswer";
import { zoomTo } from "../../history/charts";
import { Pages } from "../../history/Pages";
import { PeriodPicker } from "../../history/PeriodPicker";
import { type Period, usePeriod } from "../../history/period";
import { matchesOf, outlineOf, type Stream } from "../../history/streams";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { DownloadButton } from "../../parts/DownloadButton";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { amend, offsetOf } from "../../shell/address";
import { short } from "../../words/names";
import { amount, counted } from "../../words/numbers";
import { MatchTable, SCOPES } from "./MatchTable";
import { newestRevisions } from "./revisions";
import { Signals } from "./signals/Signals";

/** The most that the server gives of a stream's latest entries. */
const MOST_CORRECTIONS = 1000;
const CORRECTIONS_PAGE = 25;

type Props = { name: string; instance: Instance; query: URLSearchParams };

/** A request's signals and matches over a period. */
export function MatchHistory({ name, instance, query }: Props) {
  const chosen = usePeriod(query, "1h");
  const { period } = chosen;
  const key = instance.key ?? undefined;
  const isOfAll = key !== undefined && query.get("of") === "all";
  const own = useMatches(name, key, period);
  const all = useMatches(name, undefined, period, isOfAll);
  const listed = isOfAll ? all : own;
  const list = query.get("list") === "corrections" ? "corrections" : "matches";
  const actions = (
    <>
      {key !== undefined && (
        <Choice
          label="Matches of"
          options={SCOPES}
          value={isOfAll ? "all" : "one"}
          onChoose={(of) => amend({ of, row: null })}
        />
      )}
      {listed.data && (listed.data.corrections.length > 0 || list === "corrections") && (
        <Choice
          label="List"
          options={[
            ["matches", "Current"],
            ["corrections", `Corrected or withdrawn (${amount(listed.data.corrections.length)})`],
          ]}
          value={list}
          onChoose={(list) => amend({ list, row: null })}
        />
      )}
      <DownloadButton
        file={`${name}-matches.csv`}
        content={() => matchesOf(name, isOfAll ? undefined : key).csv(period)}
      />
    </>
  );
  return (
    <>
      <PeriodPicker chosen={chosen} />
      <Card
        title={key === undefined ? "Signals" : `Signals at ${short(key)}`}
        note="against the present thresholds; drag to zoom in"
        stale={own.data && own.stale}
      >
        <Loaded from={own}>
          {({ outline, corrections }) => (
            <Signals
              plan={instance.explanation}
              matches={newestRevisions([...outline.entries, ...corrections])}
              period={outline.period}
              onZoom={zoomTo}
            />
          )}
        </Loaded>
      </Card>
      <Card
        flush
        title="Matches"
        note={listed.data && `${counted(listed.data.outline.total, "match", "matches")}, oldest first`}
        stale={listed.data && listed.stale}
        actions={actions}
      >
        <Loaded from={listed}>
          {({ stream, outline, corrections }) => {
            if (list === "corrections") return <Corrections of={corrections} keyed={isOfAll} query={query} />;
            if (outline.total === 0)
              return <Empty title="No match in this period">Choose a longer one, or press Refresh.</Empty>;
            return (
              <Pages stream={stream} outline={outline} query={query}>
                {(matches) => <MatchTable oldestFirst matches={matches} keyed={isOfAll} />}
              </Pages>
            );
          }}
        </Loaded>
      </Card>
    </>
  );
}

function useMatches(name: string, key: string | undefined, period: Period, isWanted = true) {
  const ask = useCallback(
    async (signal: AbortSignal) => {
      const stream = matchesOf(name, key);
      const [outline, corrections] = await Promise.all([
        outlineOf(stream, period, signal),
        correctionsIn(stream, period, signal),
      ]);
      return { stream, outline, corrections };
    },
    [name, key, period],
  );
  return useAnswer(isWanted ? ask : null);
}

/** The entries of a period leave out what was withdrawn, so these come from the stream's latest entries. */
async function correctionsIn(stream: Stream<Match>, { from, to }: Period, signal: AbortSignal) {
  const { entries } = await stream.read({ last: MOST_CORRECTIONS, filter: "revision >= 2" }, signal);
  const [start, stop] = [Date.parse(from), Date.parse(to)];
  return newestRevisions(entries).filter(({ end }) => start <= Date.parse(end) && Date.parse(end) < stop);
}

function Corrections({ of, keyed, query }: { of: Match[]; keyed: boolean; query: URLSearchParams }) {
  const offset = offsetOf(query, "row");
  return (
    <>
      {of.length > 0 && (
        <MatchTable oldestFirst matches={of.slice(offset, offset + CORRECTIONS_PAGE)} keyed={keyed} />
      )}
      <Pager offset={offset} size={CORRECTIONS_PAGE} total={of.length} onMove={(row) => amend({ row })} />
      <p class="inset ruled muted small">
        Late readings changed {counted(of.length, "match", "matches")} of this period, going by the latest{" "}
        {amount(MOST_CORRECTIONS)} corrections among the request's latest 50,000 entries.
      </p>
    </>
  );
}
