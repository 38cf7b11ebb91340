import type { ComponentChildren } from "preact";
import { useCallback } from "preact/hooks";
import { useAnswer } from "../api/useAnswer";
import { Loaded } from "../parts/Loaded";
import { Pager } from "../parts/Pager";
import { amend, offsetOf } from "../shell/address";
import { type Outline, pageOf, type Stream } from "./streams";

const PAGE = 25;

type Props<Entry> = {
  stream: Stream<Entry>;
  outline: Outline<Entry>;
  query: URLSearchParams;
  children: (entries: Entry[]) => ComponentChildren;
};

/** The entries of a period, a page at a time, in the order of their stream. */
export function Pages<Entry>({ stream, outline, query, children }: Props<Entry>) {
  const offset = offsetOf(query, "row");
  const ask = useCallback(
    (signal: AbortSignal) => pageOf(stream, outline, [offset, PAGE], signal),
    [stream, outline, offset],
  );
  const page = useAnswer(ask);
  return (
    <>
      <div class={page.stale ? "stale" : ""} aria-busy={page.stale}>
        <Loaded from={page}>{children}</Loaded>
      </div>
      <Pager offset={offset} size={PAGE} total={outline.total} onMove={(row) => amend({ row })} />
    </>
  );
}
