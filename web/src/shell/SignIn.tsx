import { useState } from "preact/hooks";
import type { Identity } from "../api/types";
import { useAction } from "../api/useAction";
import { Callout, Failed } from "../parts/Callout";
import { Gate } from "./Gate";
import { identify, mayRead } from "./useHeartbeat";

/** `refused` is what the server made of a token that no longer works. */
type Props = { onToken: (secret: string) => void; refused?: Pick<Identity, "caller"> };

export function SignIn({ onToken, ...props }: Props) {
  const [typed, setTyped] = useState("");
  const [refused, setRefused] = useState(props.refused);
  const { run, busy, failure } = useAction();
  const submit = (event: Event) => {
    event.preventDefault();
    void run(async () => {
      const secret = typed.trim();
      // Anything else cannot go into a header, and is no token.
      if (!/^[!-~]+$/.test(secret)) return setRefused({ caller: null });
      setRefused(undefined);
      const identity = await identify({ Authorization: `Bearer ${secret}` });
      return mayRead(identity) ? onToken(secret) : setRefused(identity);
    });
  };
  return (
    <Gate title="Sign in to Eventloom">
      <p class="muted">This server needs a token. Whoever runs it can give you one.</p>
      <form class="stack" onSubmit={submit}>
        <label class="field">
          Token
          <input
            type="password"
            autocomplete="current-password"
            required
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
        </label>
        {refused?.caller && (
          <Callout tone="bad" title="This token may only send readings.">
            Ask for a viewer's or an operator's.
          </Callout>
        )}
        {refused && !refused.caller && (
          <Callout tone="bad" title="The server does not know this token.">
            Check that you copied all of it, or ask for a new one.
          </Callout>
        )}
        <Failed failure={failure} />
        <button type="submit" class="button primary" aria-disabled={busy}>
          Sign in
        </button>
      </form>
      <p class="muted small">The token is kept until you close this tab.</p>
    </Gate>
  );
}
