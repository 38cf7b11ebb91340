import { Callout } from "../parts/Callout";
import { Prose } from "../parts/Prose";
import { amount } from "../words/numbers";

const MOST_SHOWN = 8;

/** Says what a save cannot keep. The form around it is not submitted until the user has agreed. */
export function Losses({ losses }: { losses: readonly string[] }) {
  if (losses.length === 0) return null;
  const more = losses.length - MOST_SHOWN;
  const shown = [...losses.slice(0, MOST_SHOWN), ...(more > 0 ? [`and ${amount(more)} more`] : [])];
  return (
    <div class="stack tight">
      <Callout tone="warn" title="Saving may lose the following.">
        <Prose text={shown.join("; ")} />
      </Callout>
      <label key={losses.join()} class="check">
        <input type="checkbox" required />
        Save without these
      </label>
    </div>
  );
}
