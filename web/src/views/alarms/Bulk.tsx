import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import { useAction } from "../../api/useAction";
import { Failed } from "../../parts/Callout";
import { amount, counted } from "../../words/numbers";
import { type Found, findAlarms, type Selection } from "./selection";

/** The server's limit for one call. */
const MOST_AT_ONCE = 10_000;

type Props = {
  selection: Selection;
  found: Found;
  by: string | undefined;
  ticked: ReadonlySet<string>;
  onTick: (ids: ReadonlySet<string>) => void;
};

/** Acknowledges the alarms that are ticked, or all that pass the filters. */
export function Bulk({ selection, found, by, ticked, onTick }: Props) {
  const { run, busy, failure } = useAction();
  const [all, setAll] = useState<Found>();
  const [outcome, setOutcome] = useState("");
  const due = found.alarms.filter(({ state }) => state === "raised").map(({ id }) => id);
  const acknowledge = (ids: string[]) =>
    run(async () => {
      const { acknowledged, unknown } = await answer(
        api.POST("/api/v1/alarms/acknowledge", { body: { ids, by } }),
      );
      const lost = unknown.length > 0 ? ` ${amount(unknown.length)} no longer existed.` : "";
      setOutcome(`${counted(acknowledged, "alarm")} acknowledged.${lost}`);
      onTick(new Set());
    });
  const gather = () =>
    run(async () => {
      const raised = await findAlarms({ ...selection, state: "raised", limit: MOST_AT_ONCE });
      if (raised.total > 0) setAll(raised);
      else setOutcome("None is waiting to be acknowledged.");
    });
  return (
    <div class="bulk">
      <div class="row">
        <label class="check">
          <input
            type="checkbox"
            disabled={due.length === 0}
            checked={due.length > 0 && due.every((id) => ticked.has(id))}
            onChange={(event) => onTick(new Set(event.currentTarget.checked ? due : []))}
          />
          Select this page
        </label>
        <button
          type="button"
          class="button compact selected"
          disabled={ticked.size === 0 || busy}
          onClick={() => acknowledge([...ticked])}
        >
          Acknowledge {amount(ticked.size)} selected
        </button>
        <button type="button" class="button compact" disabled={found.total === 0} onClick={gather}>
          Acknowledge all…
        </button>
        <span class="outcome muted small" role="status">
          {outcome}
        </span>
      </div>
      <Failed failure={failure} />
      {all && <Confirmation all={all} onConfirm={acknowledge} onClose={() => setAll(undefined)} />}
    </div>
  );
}

type Question = { all: Found; onConfirm: (ids: string[]) => void; onClose: () => void };

function Confirmation({ all: { alarms, total }, onConfirm, onClose }: Question) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const title = `Acknowledge ${counted(alarms.length, "alarm")}?`;
  const critical = alarms.filter(({ severity }) => severity === "critical").length;
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form method="dialog" class="stack" onSubmit={() => onConfirm(alarms.map(({ id }) => id))}>
        <h2>{title}</h2>
        <p class="muted">
          These are the raised alarms that pass the filters, on all pages. Any that are raised from now on are
          left alone.{total > alarms.length && ` So are the oldest ${amount(total - alarms.length)}.`}
        </p>
        {critical > 0 && <strong>{counted(critical, "of them is", "of them are")} critical.</strong>}
        <div class="row end">
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="button primary">
            Acknowledge
          </button>
        </div>
      </form>
    </dialog>
  );
}
