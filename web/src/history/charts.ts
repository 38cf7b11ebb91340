// What the charts of a period share.

import { seconds } from "../chart/Chart";
import { between, choosePeriod, type Period } from "./period";
import { type Outline, STRETCHES } from "./streams";

export function spanOf({ from, to }: Period): [number, number] {
  return [seconds(from), seconds(to)];
}

/** In seconds: the longest pause between two entries that thinning alone can have left. */
export function thinnedPause({ period, entries, total }: Outline<unknown>): number {
  const [from, to] = spanOf(period);
  // A stretch's length is a power of two, and so up to twice its even share.
  return entries.length < total ? (2 * (to - from)) / STRETCHES : 0;
}

export function zoomTo(from: number, to: number): void {
  choosePeriod(between(Math.floor(from) * 1000, Math.ceil(to) * 1000));
}
