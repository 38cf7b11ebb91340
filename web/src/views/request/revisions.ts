import type { Match } from "../../api/types";

/** Each match of a stretch of the stream once, at its newest revision, in the order of their ends. */
export function newestRevisions(entries: readonly Match[]): Match[] {
  const byId = new Map(entries.map((entry) => [entry.id, entry]));
  return [...byId.values()].sort((one, other) => Date.parse(one.end) - Date.parse(other.end));
}
