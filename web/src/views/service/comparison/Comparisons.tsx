import { useState } from "preact/hooks";
import type { Comparison } from "../../../api/types";
import { Card } from "../../../parts/Card";
import { Loaded } from "../../../parts/Loaded";
import { Pager } from "../../../parts/Pager";
import { short } from "../../../words/names";
import { unitText } from "../../../words/units";
import { ComparisonChart } from "./ComparisonChart";
import { Fills, Outvotes } from "./Decisions";
import { Calibration, Estimates } from "./Estimates";
import { Findings } from "./Findings";
import { drawnEquivalents } from "./traces";
import { troubleOf } from "./trouble";
import { useLogs } from "./useLogs";

const PAGE = 4;

type Props = { id: string; comparisons: Comparison[] };

/** A card for each property that has equivalents. Those in trouble come first. */
export function Comparisons({ id, comparisons }: Props) {
  const [offset, setOffset] = useState(0);
  const rank = (one: Comparison) => (troubleOf([one]) ? 0 : 1);
  const shown = comparisons.toSorted((one, other) => rank(one) - rank(other)).slice(offset, offset + PAGE);
  return (
    <>
      {shown.length > 0 && <Cards id={id} comparisons={shown} />}
      <Pager offset={offset} size={PAGE} total={comparisons.length} onMove={setOffset} />
    </>
  );
}

function Cards({ id, comparisons }: Props) {
  const logs = useLogs(
    id,
    comparisons.flatMap(drawnEquivalents).map(({ service }) => service),
  );
  return (
    <>
      {comparisons.map((one) => (
        <Card flush key={one.field} title={`Comparison of ${short(one.field)}`} note={noteOf(one)}>
          <div class="inset stack">
            <Findings of={one} />
            <Loaded from={logs}>{(logs) => <ComparisonChart id={id} comparison={one} logs={logs} />}</Loaded>
            <Estimates of={one} />
            <Calibration of={one} />
          </div>
          <Outvotes of={one} />
          <Fills of={one} />
        </Card>
      ))}
    </>
  );
}

function noteOf({ property, feature, unit }: Comparison): string {
  const spelt = unit && unitText(unit);
  return `with the other sensors of ${short(property)} at ${short(feature)}${spelt ? `, in ${spelt}` : ""}`;
}
