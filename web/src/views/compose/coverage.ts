import type { Tried } from "../../api/types";
import { amount, counted } from "../../words/numbers";

type Coverage = { look: string; says?: string; warning?: string };

/** How many of a feasible request's instances meet its bounds. A trial lists only a few, so without `planned` the rest are unknown. */
export function coverage({ total, instances, planned }: Tried & { planned?: number | null }): Coverage {
  if (total === 0) return { look: "unknown", says: "No instance yet" };
  const isSingle = instances[0]?.key === null;
  if (planned === total || (planned == null && isSingle)) return { look: "feasible" };
  const all = counted(total, "instance");
  if (planned != null)
    return {
      look: "partial",
      says: `${amount(planned)} of ${amount(total)} within bounds`,
      warning: `${amount(total - planned)} of ${all} will not meet the bounds.`,
    };
  const says = `${amount(instances.length)} of ${amount(total)} confirmed`;
  if (instances.length === total) return { look: "unknown", says };
  return {
    look: "unknown",
    says,
    warning: `The bounds are confirmed for only ${amount(instances.length)} of ${all}.`,
  };
}
