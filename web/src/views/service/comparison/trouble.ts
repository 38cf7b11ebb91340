import type { Comparison, Live } from "../../../api/types";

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

/** The server calls a useless sensor up, and an outvoted one faulty. */
export function standingOf({ status, comparisons }: Live): string {
  const all = comparisons ?? [];
  const isExplained = status === "up" || (status === "faulty" && all.some(TROUBLES.outvoted));
  return (isExplained && troubleOf(all)) || status;
}
