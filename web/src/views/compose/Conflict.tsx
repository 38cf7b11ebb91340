import { Code } from "../../editor/Code";
import { Callout } from "../../parts/Callout";
import type { Running } from "./useRunning";

type Props = {
  name: string;
  isEdit: boolean;
  other: Running;
  /** Whether the user's text could be saved, but for the conflict. */
  canSave: boolean;
  /** Absent if the user's text holds more than that one request. */
  onOverwrite?: () => void;
  onAdopt?: () => void;
};

/** Shows what a save would overwrite or bring back, and lets the user decide. */
export function Conflict({ name, isEdit, other, canSave, onOverwrite, onAdopt }: Props) {
  const [title, advice, action] = !other
    ? [
        `The request ${name} has been deleted since you began.`,
        "Your text is kept here, unsaved.",
        "Start it again",
      ]
    : isEdit
      ? [
          `The request ${name} has been changed since you began.`,
          "Your text is kept here, unsaved. This is what runs now:",
          "Overwrite it with mine",
        ]
      : [
          `A request named ${name} is running.`,
          "Choose another name, or replace it. This is what runs now:",
          "Replace it with mine",
        ];
  return (
    <>
      <Callout tone="warn" title={title}>
        {advice}
      </Callout>
      {other && <Code label="The running version" text={other.data.text} />}
      <div class="row">
        {onOverwrite && (
          <button type="button" class="button" aria-disabled={!canSave} onClick={onOverwrite}>
            {action}
          </button>
        )}
        {other && onAdopt && (
          <button type="button" class="button" onClick={onAdopt}>
            Discard mine, and edit that
          </button>
        )}
      </div>
    </>
  );
}
