import { useCallback, useMemo } from "preact/hooks";
import { useAnswer } from "../../api/useAnswer";
import { usePoll } from "../../api/usePoll";
import { Pages } from "../../history/Pages";
import { PeriodPicker } from "../../history/PeriodPicker";
import { hasPeriod, usePeriod } from "../../history/period";
import { outlineOf, readingsOf } from "../../history/streams";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { DownloadButton } from "../../parts/DownloadButton";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { amend, useAddress } from "../../shell/address";
import { counted } from "../../words/numbers";
import { newestReadings, standing } from "./points";
import { numericFields, ReadingCharts, ReadingTable } from "./ReadingViews";

const FORMS = [
  ["chart", "Chart"],
  ["table", "Table"],
] as const;

/** A service's newest readings, or those of a period. */
export function Readings({ id, units }: { id: string; units: ReadonlyMap<string, string> }) {
  const { query } = useAddress();
  const live = !hasPeriod(query);
  const chosen = usePeriod(query, "1h");
  const { period } = chosen;
  const stream = useMemo(() => readingsOf(id), [id]);
  const askNewest = useCallback((signal: AbortSignal) => newestReadings(id, signal), [id]);
  const askPast = useCallback((signal: AbortSignal) => outlineOf(stream, period, signal), [stream, period]);
  const newest = usePoll(live ? askNewest : null);
  const past = useAnswer(live ? null : askPast);
  const outline = past.data;
  const readings = (live ? newest.data : outline && standing(outline.entries)) ?? [];
  const form = query.get("as") === "table" ? "table" : "chart";
  const hasNumbers = numericFields(readings).length > 0;
  const actions = (
    <>
      {hasNumbers && <Choice label="Show as" options={FORMS} value={form} onChoose={(as) => amend({ as })} />}
      {!live && <DownloadButton file={`${id}-readings.csv`} content={() => stream.csv(period)} />}
    </>
  );
  const content = () => {
    if (readings.length === 0) return <NoReadings live={live} />;
    if (form === "chart" && hasNumbers)
      return (
        <div class="inset stack">
          <ReadingCharts key={live} readings={readings} units={units} outline={outline} />
        </div>
      );
    if (!outline) return <ReadingTable readings={readings.slice(-12).reverse()} units={units} />;
    return (
      <Pages stream={stream} outline={outline} query={query}>
        {(page) => <ReadingTable readings={page} units={units} />}
      </Pages>
    );
  };
  return (
    <Card
      flush
      title="Readings"
      note={
        live ? "the newest, as they were sent" : outline && `${counted(outline.total, "reading")}, as sent`
      }
      stale={outline && past.stale}
      actions={actions}
    >
      <div class="inset">
        <PeriodPicker chosen={chosen} live={live} />
      </div>
      <Loaded<unknown> from={live ? newest : past}>{content}</Loaded>
    </Card>
  );
}

function NoReadings({ live }: { live: boolean }) {
  if (!live)
    return <Empty title="No readings in this period">Choose a longer one, or Live for the newest.</Empty>;
  return (
    <Empty title="No readings are logged">
      Each appears here as it arrives. An operator finds rows that could not be used under Services, Set
      aside.
    </Empty>
  );
}
