import { useCallback, useMemo, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import type { Trial } from "../../api/types";
import { useAction } from "../../api/useAction";
import { useAnswer } from "../../api/useAnswer";
import { completeRequest } from "../../editor/completion";
import { Editor } from "../../editor/Editor";
import { LOOM } from "../../editor/grammars";
import { Callout, Failed, Warnings } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Prose } from "../../parts/Prose";
import { useDraft } from "../../parts/useDraft";
import { amend, go, href, requestHref } from "../../shell/address";
import { useSession } from "../../shell/session";
import { sentence } from "../../words/prose";
import { Examples } from "./Examples";
import { Outlook } from "./Outlook";
import { Replay } from "./Replay";

type Props = { text: string; editing?: string; original?: string };

/** Services come, go and change in quality while the text stays the same. */
const RECHECK_MS = 3000;
const HINT = "detect NAME:\n  property@feature > 10\n  require accuracy >= 90%";

export function Composer({ text, editing, original }: Props) {
  // An edit whose address has no text starts from the original, which must not come back as the editor is cleared.
  const [draft, setDraft] = useDraft(text, (text) => (text || !editing) && amend({ text }), 400);
  const ask = useCallback(
    (signal: AbortSignal) => answer(api.POST("/api/v1/trials", { ...verbatim(draft, "text/plain"), signal })),
    [draft],
  );
  const tried = useAnswer(draft.trim() ? ask : null, 350, RECHECK_MS);
  const { online } = useSession();
  const stale = tried.stale || !online;
  const trial = tried.data;
  const error = tried.stale ? undefined : trial?.error;
  const flaw = useMemo(
    () =>
      error?.line
        ? {
            line: error.line,
            column: error.column ?? 1,
            length: error.length ?? 1,
            message: `${sentence(error.detail)} ${sentence(error.remedy)}`,
          }
        : undefined,
    [error],
  );
  const obstacle = trial && nameObstacle(trial, editing);
  const feasible =
    trial && !trial.error && trial.requests.length > 0 && trial.requests.every(({ feasible }) => feasible);
  const ready = feasible && !obstacle && !stale && draft !== original;
  const { run, busy, failure } = useAction();
  const [sent, setSent] = useState<string>();
  const save = () =>
    ready &&
    run(async () => {
      setSent(draft);
      const body = verbatim(draft, "text/plain");
      await (editing
        ? answer(api.PUT("/api/v1/requests/{name}", { params: { path: { name: editing } }, ...body }))
        : answer(api.POST("/api/v1/requests", body)));
      const [only, second] = trial.requests;
      go(only && !second ? requestHref(only.name) : href("requests"));
    });
  return (
    <div class="columns top">
      <div class="stack">
        <Card flush title="Request" note="type @ after a property to see its places">
          <Editor
            label="Request text"
            grammar={LOOM}
            lines={9}
            hint={HINT}
            text={draft}
            onEdit={setDraft}
            complete={completeRequest}
            flaw={flaw}
            onSubmit={save}
          />
          <div class={`inset ruled stack tight ${stale ? "stale" : ""}`}>
            {trial?.error && (
              <Callout
                tone="bad"
                title={
                  trial.error.line ? `Line ${trial.error.line}: ${trial.error.detail}` : trial.error.detail
                }
              >
                <Prose text={trial.error.remedy} />
              </Callout>
            )}
            {obstacle && <Callout tone="warn" title={obstacle} />}
            <Warnings warnings={trial?.warnings ?? []} />
            <Failed failure={(sent === draft ? failure : undefined) ?? tried.failure} />
            <div class="row spread">
              <span class="muted small">
                {stale
                  ? `${trial || tried.failure ? "The last check is out of date. " : ""}${online ? "Checking…" : ""}`
                  : ready
                    ? "Ready. Ctrl+Enter also works."
                    : "It is checked as you type."}
              </span>
              <button type="button" class="button primary" aria-disabled={!ready || busy} onClick={save}>
                {editing ? "Save the change" : "Start the request"}
              </button>
            </div>
          </div>
        </Card>
        {!editing && <Examples onChoose={setDraft} />}
      </div>
      <div class="stack">
        <Outlook trial={trial} stale={stale} />
        {feasible && <Replay text={stale ? null : draft} />}
      </div>
    </div>
  );
}

/** An edit must keep its name, and a new request must not take another's. */
function nameObstacle({ requests }: Trial, editing: string | undefined): string | undefined {
  if (editing)
    return requests.some(({ name }) => name !== editing)
      ? `An edit holds one request, which must keep the name ${editing}.`
      : undefined;
  const taken = requests.find(({ exists }) => exists);
  return taken && `A request named ${taken.name} is running. Choose another name, or edit that one.`;
}
