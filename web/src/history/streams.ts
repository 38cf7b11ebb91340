// Reads the part of a stream that lies in a period: thinned out for a chart, a page at a time, or as a file.

import { answer, api } from "../api/client";
import type { paths } from "../api/schema";
import type { Match, Reading } from "../api/types";
import type { Period } from "./period";

type Query = NonNullable<paths["/api/v1/requests/{name}/matches"]["get"]["parameters"]["query"]>;
type Part<Entry> = { entries: Entry[]; next: string; total?: number };

export type Stream<Entry> = {
  read: (query: Query, signal: AbortSignal) => Promise<Part<Entry>>;
  csv: (period: Period) => Promise<Blob>;
};

/** The extremes of each stretch of a period, how many entries it has in all, and the cursor after the last. */
export type Outline<Entry> = { period: Period; entries: Entry[]; total: number; end: string };

/** About one for every two pixels of a wide chart. */
export const STRETCHES = 500;
const LARGEST_READ = 10_000;

export function matchesOf(name: string, key?: string): Stream<Match> {
  const route = "/api/v1/requests/{name}/matches";
  const params = (query: Query) => ({ path: { name }, query: { ...query, key } });
  return {
    async read(query, signal) {
      const { matches, ...rest } = await answer(api.GET(route, { params: params(query), signal }));
      return { entries: matches, ...rest };
    },
    csv: (period) =>
      answer(api.GET(route, { params: params({ ...period, format: "csv" }), parseAs: "blob" })),
  };
}

export function readingsOf(id: string): Stream<Reading> {
  const route = "/api/v1/services/{id}/readings";
  const params = (query: Query) => ({ path: { id }, query });
  return {
    async read(query, signal) {
      const { readings, ...rest } = await answer(api.GET(route, { params: params(query), signal }));
      return { entries: readings, ...rest };
    },
    csv: (period) =>
      answer(api.GET(route, { params: params({ ...period, format: "csv" }), parseAs: "blob" })),
  };
}

export async function outlineOf<Entry>(
  stream: Stream<Entry>,
  period: Period,
  signal: AbortSignal,
): Promise<Outline<Entry>> {
  const {
    entries,
    total = entries.length,
    next,
  } = await stream.read({ ...period, points: STRETCHES }, signal);
  return { period, entries, total, end: next };
}

/** A stream has cursors and no offsets, so the entries before the page are read too. */
export async function pageOf<Entry>(
  stream: Stream<Entry>,
  { period, total, end }: Outline<Entry>,
  [offset, size]: [number, number],
  signal: AbortSignal,
): Promise<Entry[]> {
  const wanted = offset < total ? Math.min(total, offset + size) : 0;
  const page: Entry[] = [];
  // The server applies a limit before it picks out an instance's entries, so a reply may be short or empty.
  for (let seen = 0, after = "0", limit = wanted; seen < wanted; limit *= 8) {
    const { entries, next } = await stream.read(
      { ...period, after, limit: Math.min(limit, LARGEST_READ) },
      signal,
    );
    page.push(...entries.slice(Math.max(0, offset - seen), wanted - seen));
    if (next === after || BigInt(next) >= BigInt(end)) break;
    seen += entries.length;
    after = next;
  }
  return page;
}
