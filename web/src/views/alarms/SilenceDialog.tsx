import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Alarm } from "../../api/types";
import { useAction } from "../../api/useAction";
import { Callout, Failed } from "../../parts/Callout";
import { useSession } from "../../shell/session";
import { fromLocalInput } from "../../words/times";
import { HEALTH_KINDS } from "./health";
import { useRequestNames } from "./useRequestNames";

const LENGTHS = [
  ["30m", "30 minutes"],
  ["1h", "1 hour"],
  ["2h", "2 hours"],
  ["8h", "8 hours"],
  ["24h", "1 day"],
  ["168h", "1 week"],
  ["", "Until a time…"],
] as const;

type Props = { of?: Alarm; by: string | undefined; onClose: () => void };

/** Starts a silence. With an alarm, it begins with that alarm's request and instance. */
export function SilenceDialog({ of, by, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const { covers } = useSession();
  const names = useRequestNames(of && !HEALTH_KINDS.has(of.request) ? of.request : undefined);
  const [request, setRequest] = useState(of?.request ?? "");
  const [key, setKey] = useState(of?.key ?? "");
  const [length, setLength] = useState("1h");
  const { run, busy, failure } = useAction();
  const submit = (event: SubmitEvent & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const text = (name: string) => String(form.get(name) ?? "");
    const [from, until] = [fromLocalInput(text("from")), fromLocalInput(text("until"))];
    const body = { request, key: key.trim() || undefined, from, until, for: length || undefined, by };
    void run(async () => {
      await answer(api.POST("/api/v1/silences", { body: { ...body, comment: text("comment") } }));
      dialog.current?.close();
    });
  };
  return (
    <dialog ref={dialog} aria-label="Silence alarms" onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        <h2>Silence alarms</h2>
        <label class="field">
          Alarms of
          <select required value={request} onChange={(event) => setRequest(event.currentTarget.value)}>
            <option value="">Choose…</option>
            <optgroup label="Requests">
              {names.map((name) => (
                <option key={name} value={name}>
                  {name}
                </option>
              ))}
            </optgroup>
            {covers("health") && (
              <optgroup label="Health">
                {[...HEALTH_KINDS].map(([kind, text]) => (
                  <option key={kind} value={kind}>
                    {text}
                  </option>
                ))}
              </optgroup>
            )}
            {covers("health") && covers("alarms/*") && <option value="*">Everything</option>}
          </select>
        </label>
        <label class="field">
          {HEALTH_KINDS.has(request) ? "Only the one named (optional)" : "Only this instance (optional)"}
          <input value={key} autocomplete="off" onInput={(event) => setKey(event.currentTarget.value)} />
        </label>
        <label class="field">
          Start (now, if empty)
          <input type="datetime-local" name="from" />
        </label>
        <label class="field">
          Length
          <select value={length} onChange={(event) => setLength(event.currentTarget.value)}>
            {LENGTHS.map(([value, text]) => (
              <option key={value} value={value}>
                {text}
              </option>
            ))}
          </select>
        </label>
        {length === "" && (
          <label class="field">
            End
            <input type="datetime-local" name="until" required />
          </label>
        )}
        <label class="field">
          Reason (optional)
          <input name="comment" maxLength={250} autocomplete="off" />
        </label>
        {request === "*" && key.trim() === "" && (
          <Callout tone="warn" title="Nobody will be notified of any new alarm.">
            That includes the health alarms.
          </Callout>
        )}
        <Failed failure={failure} />
        <div class="row end">
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="button primary" aria-disabled={busy}>
            Silence
          </button>
        </div>
      </form>
    </dialog>
  );
}
