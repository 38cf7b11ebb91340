import type { Comparison, Live } from "../../../api/types";
import { standing } from "../../../api/useStatuses";

/** Worst first. */
const TROUBLES = {
  useless: ({ reference }: Comparison) => reference?.finding === "useless",
  outvoted: ({ outvoted }: Comparison) => outvoted,
  disagreement: ({ disagrees_with }: Comparison) => disagrees_with !== null,
};

/** The worst that any of these shows, as a state. */
export function troubleOf(comparisons: Comparison[]): string | undefined {
  return Object.entries(TROUBLES).find(([, has]) => comparisons.some(has))?.[0];
}

/** The server calls a useless or an outvoted sensor faulty, and one that disagrees up. */
export function standingOf(live: Live): string {
  const { status, comparisons } = live;
  const all = comparisons ?? [];
  const explainsFault = all.some(TROUBLES.outvoted) || all.some(TROUBLES.useless);
  const isExplained = status === "up" || (status === "faulty" && explainsFault);
  return (isExplained && troubleOf(all)) || standing(live);
}
