import { Callout } from "../parts/Callout";

type Props = { noun: string; deleted: boolean; onTheirs: () => void; onMine: () => void };

/** Says that a definition is no longer the one that an edit began with, and offers both ways on. */
export function Conflict({ noun, deleted, onTheirs, onMine }: Props) {
  return (
    <div class="stack tight">
      <Callout
        tone="warn"
        title={`This ${noun} has been ${deleted ? "deleted" : "changed"} since you began to edit it.`}
      >
        Your changes are still here, and have not been saved.
      </Callout>
      <div class="row">
        <button type="button" class="button compact" onClick={onTheirs}>
          Discard my changes
        </button>
        <button type="button" class="button compact" onClick={onMine}>
          {deleted ? "Add it again" : "Overwrite with mine"}
        </button>
      </div>
    </div>
  );
}
