import type { ComponentChildren } from "preact";
import type { Polled } from "../api/usePoll";
import { useSession } from "../shell/session";
import { Failed } from "./Callout";

export function Loading() {
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  );
}

type Props<Data> = { from: Polled<Data>; children: (data: Data) => ComponentChildren };

/** Shows data once they are there, and until then why they are not. */
export function Loaded<Data>({ from: { data, failure }, children }: Props<Data>) {
  const { online } = useSession();
  // A lost connection is told once, for the whole page.
  const trouble = online && failure && (
    <div class="inset">
      <Failed failure={failure} />
    </div>
  );
  if (data !== undefined)
    return (
      <>
        {trouble}
        {children(data)}
      </>
    );
  if (!online) return <p class="loading">This will be shown when the server is back.</p>;
  return trouble || <Loading />;
}
