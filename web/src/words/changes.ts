import type { PlanChange } from "../api/types";
import { listed } from "./names";

const STEPS: Record<string, string> = {
  local: "swapped for an equivalent",
  recompose: "rebuilt from its parts",
  parent: "a larger part replaced",
  global: "planned from scratch",
};

export function causeText({ cause, critical }: PlanChange): string {
  const who = listed(critical) || "A member";
  const causes: Record<string, string> = {
    initial: "The request was started",
    edit: "The request was edited",
    down: `${who} went down`,
    silence: `${who} fell silent`,
    fault: `${who} sent faulty values or was outvoted`,
    removal: `${who} was removed`,
    operator: "An operator changed a service's mode",
    overload: "Overload began or ended",
    quality: critical.length > 0 ? `${listed(critical.slice(0, 1))} got worse` : "Quality changed",
    reuse: "A reused request changed",
    recovery: "A better service came back",
    registration: "A better service was registered",
  };
  return causes[cause] ?? `Cause: ${cause}`;
}

export function stepText({ step }: PlanChange): string | undefined {
  return step ? (STEPS[step] ?? step) : undefined;
}

export function swapped({ before, members }: PlanChange): { left: string[]; joined: string[] } {
  const [old, now] = [new Set(before), new Set(members)];
  return { left: before.filter((id) => !now.has(id)), joined: members.filter((id) => !old.has(id)) };
}
