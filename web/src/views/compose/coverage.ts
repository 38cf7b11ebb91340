import type { Tried } from "../../api/types";
import { amount, counted } from "../../words/numbers";

type Coverage = { look: string; says?: string; warning?: string };

/** How many of a feasible request's instances meet its bounds. Of very many, a trial plans only the few that it lists. */
export function coverage({ total, instances, planned }: Tried): Coverage {
  if (total === 0) return { look: "unknown", says: "No instance yet" };
  if (planned === total) return { look: "feasible" };
  const all = counted(total, "instance");
  if (planned !== null)
    return {
      look: "partial",
      says: `${amount(planned)} of ${amount(total)} within bounds`,
      warning: `${amount(total - planned)} of ${all} will not meet the bounds.`,
    };
  const says = `${amount(instances.length)} of ${amount(total)} confirmed`;
  return {
    look: "unknown",
    says,
    warning: `The bounds are confirmed for only ${amount(instances.length)} of ${all}, as there are too many to check.`,
  };
}
