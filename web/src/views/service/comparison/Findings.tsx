import type { Comparison } from "../../../api/types";
import { Callout } from "../../../parts/Callout";
import { ServiceLink, ServiceLinks } from "../../../parts/Links";
import { Clock } from "../../../parts/Time";
import { correlationText, differenceText } from "./words";

/** What is wrong with a property now. */
export function Findings({
  of: { reference, outvoted, outvotes, disagrees_with, unit },
}: {
  of: Comparison;
}) {
  const outvote = outvoted && outvotes.at(-1);
  return (
    <>
      {reference?.finding === "useless" && (
        <Callout tone="bad" title="Useless">
          It does not follow the reference <ServiceLink id={reference.service} />: their correlation is{" "}
          {correlationText(reference)}. No calibration can correct that. Check the sensor, or exclude it.
        </Callout>
      )}
      {outvote && (
        <Callout tone="warn" title="Outvoted">
          It read {differenceText(outvote.difference, unit)} than{" "}
          <ServiceLinks ids={outvote.by} most={outvote.by.length} />. Its readings since{" "}
          <Clock time={outvote.from} /> do not count, until it agrees with its equivalents again.
        </Callout>
      )}
      {disagrees_with && (
        <Callout tone="warn" title="Disagreement">
          It has long disagreed with <ServiceLink id={disagrees_with} />. Both stay in use, as no majority or
          reference decides. Check both, or add a third sensor.
        </Callout>
      )}
    </>
  );
}
