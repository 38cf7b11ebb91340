import { useCallback, useMemo, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import { useAction } from "../../api/useAction";
import { useAnswer } from "../../api/useAnswer";
import { isConflict, onlyOver } from "../../api/versions";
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
import { AlarmLoss } from "./AlarmLoss";
import { Conflict } from "./Conflict";
import { hasClear } from "./clauses";
import { Examples } from "./Examples";
import { Outlook } from "./Outlook";
import { Replay } from "./Replay";
import { type Running, useRunning } from "./useRunning";

/** `version` is the one that the text began from. */
type Edit = { name: string; version: string | undefined; running: Running | undefined };
type Props = { text: string; edit?: Edit };

/** Services come, go and change in quality while the text stays the same. */
const RECHECK_MS = 3000;
const IS_SPARQL = /^\s*REGISTER\s+[RID]STREAM\b/im;
const HINT = "detect NAME:\n  property@feature > 10\n  require accuracy >= 90%";

export function Composer({ text, edit }: Props) {
  const editing = edit?.name;
  // An edit whose address has no text starts from the original, which must not come back as the editor is cleared.
  const [draft, setDraft] = useDraft(
    text,
    (text) => (text || !editing) && amend({ text, version: edit?.version }),
    400,
  );
  const [refusals, setRefusals] = useState(0);
  // biome-ignore lint/correctness/useExhaustiveDependencies: a refused save shows that the last check is out of date
  const ask = useCallback(
    (signal: AbortSignal) => answer(api.POST("/api/v1/trials", { ...verbatim(draft, "text/plain"), signal })),
    [draft, refusals],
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
  const isRenamed = edit && trial?.requests.some(({ name }) => name !== editing);
  const taken = edit ? undefined : trial?.requests.find(({ exists }) => exists)?.name;
  const namesake = useRunning(taken).data;
  const [target, running] = edit ? [edit.name, edit.running] : [taken, namesake];
  const isContested = edit
    ? running !== undefined && (!running || running.version !== edit.version)
    : taken !== undefined;
  const isAlone = trial?.requests.length === 1;
  const lacksClear = useMemo(() => !hasClear(draft), [draft]) && isAlone;
  const dropsAlarms = lacksClear && running?.data.alarms === true;
  const [isLossAccepted, setLossAccepted] = useState(false);
  const feasible =
    trial && !trial.error && trial.requests.length > 0 && trial.requests.every(({ feasible }) => feasible);
  const isSound = feasible && !isRenamed && !stale && (!dropsAlarms || isLossAccepted);
  const ready = isSound && !isContested && draft !== running?.data.text;
  const { run, busy, failure } = useAction();
  const [sent, setSent] = useState<string>();
  /** Replaces that version and no other or, given null, only creates. */
  const saveOver = (version: string | null) =>
    isSound &&
    run(async () => {
      setSent(draft);
      const body = verbatim(draft, "text/plain");
      const options = { ...body, headers: { ...body.headers, ...onlyOver(version) } };
      try {
        await (target
          ? answer(api.PUT("/api/v1/requests/{name}", { params: { path: { name: target } }, ...options }))
          : answer(api.POST("/api/v1/requests", options)));
      } catch (error) {
        if (isConflict(error)) setRefusals(refusals + 1);
        throw error;
      }
      const [only, second] = trial.requests;
      go(only && !second ? requestHref(only.name) : href("requests"));
    });
  const save = () => ready && saveOver(edit?.version ?? null);
  const adopt = () => {
    if (!running) return;
    setSent(undefined);
    setDraft(running.data.text);
    amend({ text: running.data.text, version: running.version });
  };
  const refusal = sent === draft && !(isContested && isConflict(failure)) ? failure : undefined;
  return (
    <div class="columns top">
      <div class="stack">
        <Card flush title="Request" note="type @ after a property to see its features">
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
            {isRenamed && (
              <Callout
                tone="warn"
                title={`An edit holds one request, which must keep the name ${editing}.`}
              />
            )}
            {isContested && target && (edit ? running !== undefined : running) && (
              <Conflict
                name={target}
                isEdit={edit !== undefined}
                other={running ?? null}
                canSave={Boolean(isSound) && !busy}
                onOverwrite={edit || isAlone ? () => saveOver(running?.version ?? null) : undefined}
                onAdopt={edit && adopt}
              />
            )}
            {dropsAlarms && running && (
              <AlarmLoss request={running.data} accepted={isLossAccepted} onAccept={setLossAccepted} />
            )}
            {lacksClear && !dropsAlarms && !IS_SPARQL.test(draft) && (
              <p class="muted small">
                It records matches, and raises no alarm. For alarms, add a line such as{" "}
                <code class="quoted">clear after 10m</code>.
              </p>
            )}
            <Warnings warnings={trial?.warnings ?? []} />
            <Failed failure={refusal ?? tried.failure} />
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
