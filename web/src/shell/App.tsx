import { useMemo, useState } from "preact/hooks";
import { keepToken, token } from "../api/token";
import { Failed } from "../parts/Callout";
import { Loading } from "../parts/Loaded";
import { Gate } from "./Gate";
import { Shell } from "./Shell";
import { SignIn } from "./SignIn";
import { OverviewContext, SessionContext, sessionOf } from "./session";
import { mayRead, useHeartbeat } from "./useHeartbeat";
import "./shell.css";

/** A change of token starts everything afresh, so nothing that one caller saw is left for the next. */
export function App() {
  const [visit, setVisit] = useState({ number: 0, signedOut: false });
  const onToken = (secret: string | null) => {
    keepToken(secret);
    setVisit({ number: visit.number + 1, signedOut: secret === null });
  };
  return visit.signedOut ? <SignIn onToken={onToken} /> : <Visit key={visit.number} onToken={onToken} />;
}

function Visit({ onToken }: { onToken: (secret: string | null) => void }) {
  const { identity, overview, failure } = useHeartbeat();
  const online = !failure;
  const session = useMemo(() => sessionOf(identity, online), [identity, online]);
  const shell = useMemo(() => <Shell onSignOut={() => onToken(null)} />, [onToken]);

  if (identity && !mayRead(identity))
    return <SignIn onToken={onToken} refused={token() ? identity : undefined} />;
  if (!overview && failure) {
    return (
      <Gate title="The server does not answer">
        <p class="muted">
          Check that <code>eventloom serve</code> is running. This page keeps trying, and opens by itself.
        </p>
        {failure.problem.status > 0 && <Failed failure={failure} />}
      </Gate>
    );
  }
  if (!overview) return <Loading />;
  return (
    <SessionContext.Provider value={session}>
      <OverviewContext.Provider value={overview}>{shell}</OverviewContext.Provider>
    </SessionContext.Provider>
  );
}
