import type { Comparison } from "../../../api/types";
import { counted } from "../../../words/numbers";
import { estimated } from "../../../words/units";

/** What an outvoted sensor read, beside the others. */
export function differenceText(difference: number | null, unit: string | null): string {
  if (difference === null) return "a different value";
  return `${estimated(Math.abs(difference), unit)} ${difference > 0 ? "more" : "less"}`;
}

export function correlationText({ correlation, pairs }: NonNullable<Comparison["reference"]>): string {
  return `${correlation.toFixed(2)} over ${counted(pairs, "pair")}`;
}
