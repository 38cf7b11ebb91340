import type { Concern, Load } from "../../api/types";

/** The load's state, worst first. The server's `calm` speaks only for the nodes that have answered. */
export function standing(load: Load, attention: readonly Concern[], isCurrent: boolean): string {
  const has = (kind: Concern["kind"]) => attention.some((concern) => concern.kind === kind);
  if (has("broker")) return "broker";
  if (!isCurrent) return "unknown";
  if (has("unassigned")) return "unassigned";
  if (load.state !== "calm") return load.state;
  if (has("lagging")) return "lagging";
  if (load.escalations.some(({ state }) => state === "active")) return "escalated";
  if (load.total.backlog > 0) return "behind";
  return missingNodes(load, attention).length > 0 ? "unknown" : "calm";
}

/** Once a node's lease has run out it is no longer asked, so it is not among the unanswered. */
export function missingNodes({ unanswered = [] }: Load, attention: readonly Concern[]): string[] {
  const silent = attention.filter(({ kind }) => kind === "silent").map(({ subject }) => subject);
  return [...new Set([...unanswered, ...silent])];
}
