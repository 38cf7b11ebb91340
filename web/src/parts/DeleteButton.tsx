import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { useAction } from "../api/useAction";
import { Failed } from "./Callout";

type Props = {
  name: string;
  verb?: string;
  /** The button's text, if it is more than the verb. */
  label?: string;
  compact?: boolean;
  onDelete: () => Promise<unknown>;
  children: ComponentChildren;
};

/** Asks first. The children say what will be lost. */
export function DeleteButton({ name, verb = "Delete", label = verb, compact, onDelete, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction();
  return (
    <>
      <button
        type="button"
        class={`button ${compact ? "compact" : ""}`}
        onClick={() => dialog.current?.showModal()}
      >
        {label}…
      </button>
      <dialog ref={dialog} aria-label={`${verb} ${name}?`}>
        <div class="stack">
          <h2>
            {verb} {name}?
          </h2>
          <p class="muted">{children}</p>
          <Failed failure={action.failure} />
          <div class="row end">
            <button type="button" class="button" onClick={() => dialog.current?.close()}>
              Keep it
            </button>
            <button
              type="button"
              class="button danger"
              aria-disabled={action.busy}
              onClick={() => action.run(() => onDelete().then(() => dialog.current?.close()))}
            >
              {verb}
            </button>
          </div>
        </div>
      </dialog>
    </>
  );
}
