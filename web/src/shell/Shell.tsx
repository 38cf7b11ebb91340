import { useEffect, useErrorBoundary, useRef } from "preact/hooks";
import { Callout } from "../parts/Callout";
import { Clock } from "../parts/Time";
import { type Address, useAddress } from "./address";
import { Sidebar } from "./Sidebar";
import { useOverview, useSession } from "./session";
import { View } from "./View";

export function Shell({ onSignOut }: { onSignOut: () => void }) {
  const address = useAddress();
  const { online } = useSession();
  const main = useRef<HTMLElement>(null);
  const place = `${address.view}/${address.subject}`;
  const shown = useRef(place);
  useEffect(() => {
    if (shown.current === place) return;
    shown.current = place;
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [place]);
  return (
    <div class="shell">
      <button type="button" class="button skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <Sidebar view={address.view} onSignOut={onSignOut} />
      <main ref={main} tabIndex={-1} class="stack">
        {!online && <Disconnected />}
        <Guarded key={place} address={address} />
      </main>
    </div>
  );
}

function Disconnected() {
  return (
    <div class="disconnected">
      <Callout tone="bad" title="The server does not answer.">
        You are looking at how things were at <Clock time={useOverview().time} />. Check that it is running:
        this page reconnects by itself.
      </Callout>
    </div>
  );
}

/** A view that breaks says so, and does not stay frozen on old figures. */
function Guarded({ address }: { address: Address }) {
  const [error] = useErrorBoundary((error) => console.error(error));
  if (!error) return <View address={address} />;
  return (
    <Callout tone="bad" title="This view could not be drawn.">
      Reload the page, as the server may have been upgraded. The cause was: {String(error)}
    </Callout>
  );
}
