import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Failure } from "../api/client";
import { useAction } from "../api/useAction";
import { isConflict, onlyOver, type Versioned } from "../api/versions";
import { Failed, Warnings } from "../parts/Callout";
import { Loading } from "../parts/Loaded";
import { Conflict } from "./Conflict";
import { type Editing, TextField } from "./Fields";
import { Losses } from "./Losses";

/** How one kind of definition is read, shown and written. */
export type Definition<Draft> = {
  noun: string;
  nameLabel?: string;
  blank: Draft;
  /** The label of each key that the server may name in a refusal. */
  labels: Record<string, string>;
  /** Null if there is none of that name. */
  read: (name: string) => Promise<Versioned<Draft> | null>;
  write: (name: string, draft: Draft, headers: Record<string, string>) => Promise<object>;
  /** For a definition whose version does not cover all that a write replaces. */
  differ?: (one: Draft, other: Draft) => boolean;
  /** What a write of the draft cannot keep of the stored one. */
  losses?: (draft: Draft, stored: Draft) => string[];
  Form: (props: Editing<Draft> & { stored?: Draft }) => ComponentChildren;
};

type Props<Draft> = {
  of: Definition<Draft>;
  /** The one to edit. Without it, one is added. */
  name?: string;
  suggestedName?: string;
  onSaved?: (name: string) => void;
  onClose: () => void;
};

/** Adds or edits a definition. It replaces only the version that it has read. */
export function DefinitionDialog<Draft>({ of, name: edited, suggestedName, onSaved, onClose }: Props<Draft>) {
  const { noun, Form } = of;
  const dialog = useRef<HTMLDialogElement>(null);
  const form = useRef<HTMLFormElement>(null);
  const [name, setName] = useState(edited ?? suggestedName);
  const [stored, setStored] = useState<Versioned<Draft>>();
  const [draft, setDraft] = useState(edited === undefined ? of.blank : undefined);
  const [theirs, setTheirs] = useState<Versioned<Draft> | null>();
  const [warnings, setWarnings] = useState<string[]>();
  const [unread, setUnread] = useState<Failure>();
  const { run, busy, failure } = useAction();
  const [refused, setRefused] = useState<{ name?: string; draft?: Draft }>({});
  const close = () => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useEffect(() => {
    if (edited === undefined) return;
    of.read(edited).then(
      (found) => {
        if (!found)
          return setUnread(
            new Failure({
              status: 404,
              detail: "it has been deleted",
              remedy: "add it again, if it is still wanted",
            }),
          );
        setStored(found);
        setDraft(found.data);
      },
      (error) => setUnread(Failure.of(error)),
    );
  }, [of, edited]);
  const save = (over: Versioned<Draft> | null | undefined) =>
    run(async () => {
      const target = edited ?? name?.trim();
      if (!target || draft === undefined) return;
      setRefused({ name, draft });
      try {
        if (over && of.differ) {
          const present = await of.read(target);
          if (present && of.differ(present.data, over.data)) return setTheirs(present);
        }
        const reply = await of.write(target, draft, onlyOver(over?.version ?? null));
        onSaved?.(target);
        const warnings = "warnings" in reply ? (reply.warnings as string[]) : [];
        if (warnings.length > 0) setWarnings(warnings);
        else close();
      } catch (error) {
        if (edited === undefined || !isConflict(error)) throw withLabels(Failure.of(error), of.labels);
        setTheirs(await of.read(edited));
      }
    });
  const takeTheirs = () => {
    if (!theirs) return close();
    setStored(theirs);
    setDraft(theirs.data);
    setTheirs(undefined);
  };
  const submit = (event: Event) => {
    event.preventDefault();
    void save(stored);
  };
  const title = edited === undefined ? `Add a ${noun}` : `Edit ${edited}`;
  const replaced = theirs === undefined ? stored : theirs;
  const losses = !warnings && draft !== undefined && replaced && of.losses?.(draft, replaced.data);
  const isTouched = !warnings && draft !== undefined && draft !== (stored?.data ?? of.blank);
  return (
    // Escape also closes a list of suggestions, and one press too many must not lose the form.
    <dialog
      ref={dialog}
      class="form"
      aria-label={title}
      onClose={onClose}
      onCancel={(event) => isTouched && event.preventDefault()}
    >
      <form ref={form} class="stack" onSubmit={submit}>
        <h2>{warnings ? `Saved ${name}` : title}</h2>
        {warnings ? (
          <Warnings warnings={warnings} />
        ) : (
          <>
            {edited === undefined && (
              <TextField required label={of.nameLabel ?? "Name"} value={name} onChange={setName} />
            )}
            {draft === undefined ? (
              !unread && <Loading />
            ) : (
              <Form value={draft} onChange={setDraft} stored={stored?.data} />
            )}
          </>
        )}
        <Losses losses={losses || []} />
        <Failed
          failure={unread ?? (refused.draft === draft && refused.name === name ? failure : undefined)}
        />
        {theirs !== undefined && !warnings && (
          <Conflict
            noun={noun}
            deleted={!theirs}
            onTheirs={takeTheirs}
            onMine={() => form.current?.reportValidity() && save(theirs)}
          />
        )}
        <div class="row end">
          <button type="button" class="button" onClick={close}>
            {warnings ? "Close" : "Cancel"}
          </button>
          {draft !== undefined && !warnings && (
            <button type="submit" class="button primary" aria-disabled={busy}>
              Save
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

function withLabels({ problem }: Failure, labels: Record<string, string>): Failure {
  const named = (text: string) =>
    text.replace(/`(\w+)`/g, (quoted, key) => (Object.hasOwn(labels, key) ? `“${labels[key]}”` : quoted));
  return new Failure({ ...problem, detail: named(problem.detail), remedy: named(problem.remedy) });
}
