import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Escalation, Load, Order } from "../../api/types";
import { useAction } from "../../api/useAction";
import { Failed } from "../../parts/Callout";
import { Choice } from "../../parts/Choice";
import { type Parameter, STRATEGIES, type Strategy } from "./strategies";

type Props = { load: Load; replaced: Escalation | undefined; onClose: () => void };

const KINDS = [
  ["request", "A request"],
  ["stream", "A service's stream"],
] as const;

/** Starts an escalation, or puts another in the place of one. */
export function OrderDialog({ load, replaced, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const [kind, setKind] = useState<"request" | "stream">(replaced?.stream ? "stream" : "request");
  const [chosen, setChosen] = useState<Strategy>(replaced?.strategy ?? "defer");
  const offered = (Object.keys(STRATEGIES) as Strategy[]).filter(
    (one) => kind === "request" || !STRATEGIES[one].requestOnly,
  );
  const strategy = offered.includes(chosen) ? chosen : "defer";
  const { parameters, cost } = STRATEGIES[strategy];
  const { run, busy, failure } = useAction();
  const title = replaced
    ? `Replace the escalation for ${replaced.request ?? replaced.stream}`
    : "Start an escalation";
  const targets =
    kind === "request" ? load.requests.map(({ name }) => name) : load.streams.map(({ id }) => id);
  const submit = (event: SubmitEvent & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const body: Order = { strategy };
    if (!replaced) body[kind] = String(form.get("target"));
    if (form.get("peer")) body.peer = String(form.get("peer"));
    if (form.has("newest")) body.order = "newest_first";
    for (const { field, scale = 1 } of parameters)
      if (form.get(field)) body[field] = Number(form.get(field)) / scale;
    void run(async () => {
      await (replaced
        ? answer(api.PUT("/api/v1/escalations/{id}", { params: { path: { id: replaced.id } }, body }))
        : answer(api.POST("/api/v1/escalations", { body })));
      dialog.current?.close();
    });
  };
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        <h2>{title}</h2>
        {!replaced && (
          <>
            <div>
              <Choice label="For" options={KINDS} value={kind} onChoose={setKind} />
            </div>
            <label class="field">
              {kind === "request" ? "Request" : "Service"}
              <input key={kind} name="target" list="targets" required autocomplete="off" />
            </label>
            <datalist id="targets">
              {targets.toSorted().map((name) => (
                <option key={name} value={name} />
              ))}
            </datalist>
          </>
        )}
        <label class="field">
          Strategy
          <select
            value={strategy}
            onChange={(event) => setChosen(offered[event.currentTarget.selectedIndex] ?? strategy)}
          >
            {offered.map((one) => (
              <option key={one} value={one}>
                {STRATEGIES[one].label}
              </option>
            ))}
          </select>
        </label>
        <p class="muted small">{cost}</p>
        {parameters.map((parameter) => (
          <NumberField
            key={parameter.label}
            parameter={parameter}
            given={replaced?.strategy === strategy ? replaced[parameter.field] : undefined}
          />
        ))}
        {strategy === "forward" && (
          <label class="field">
            Peer (optional)
            <input name="peer" defaultValue={replaced?.peer ?? ""} />
          </label>
        )}
        {strategy === "defer" && (
          <label class="check">
            <input type="checkbox" name="newest" defaultChecked={replaced?.order === "newest_first"} />
            Replay the newest first
          </label>
        )}
        <Failed failure={failure} />
        <div class="row end">
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="button primary" aria-disabled={busy}>
            {replaced ? "Replace" : "Start"}
          </button>
        </div>
      </form>
    </dialog>
  );
}

function NumberField({
  parameter: { field, label, usual, least, most, scale = 1 },
  given,
}: {
  parameter: Parameter;
  given: number | null | undefined;
}) {
  const value = given == null ? usual : Math.round(given * scale);
  return (
    <label class="field">
      {label}
      <input
        type="number"
        name={field}
        min={least}
        max={most}
        required={usual !== undefined}
        defaultValue={String(value ?? "")}
      />
    </label>
  );
}
