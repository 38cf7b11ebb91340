import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { useAction } from "../api/useAction";
import { Failed } from "./Callout";

type Props = { name: string; onDelete: () => Promise<unknown>; children: ComponentChildren };

/** Asks first. The children say what will be lost. */
export function DeleteButton({ name, onDelete, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction();
  return (
    <>
      <button type="button" class="button" onClick={() => dialog.current?.showModal()}>
        Delete…
      </button>
      <dialog ref={dialog} aria-label={`Delete ${name}?`}>
        <div class="stack">
          <h2>Delete {name}?</h2>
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
              onClick={() => action.run(onDelete)}
            >
              Delete
            </button>
          </div>
        </div>
      </dialog>
    </>
  );
}
