import type { Explanation } from "../api/types";
import { Highlighted } from "../editor/Code";
import { ServiceLinks } from "../parts/Links";
import { shortPattern } from "../words/names";
import { counted, percent } from "../words/numbers";

const MOST_SHOWN = 10;

/** The signals that a plan reads from several sensors at once, to stand under its graph. */
export function Medians({ of: { combined } }: { of: Explanation }) {
  if (!combined) return null;
  return (
    <ul class="inset ruled stack tight small" aria-label="Combined signals">
      {combined.slice(0, MOST_SHOWN).map(({ signal, members, accuracy: { value, origin } }) => (
        <li key={signal}>
          <code>
            <Highlighted text={shortPattern(signal)} />
          </code>{" "}
          is the median of <ServiceLinks ids={members} most={members.length} />.{" "}
          <span class="muted">
            Its accuracy is {origin === "assumed" ? "unknown" : percent(value)}, and it has a reading whenever
            the first has one.
          </span>
        </li>
      ))}
      {combined.length > MOST_SHOWN && (
        <li class="muted">And {counted(combined.length - MOST_SHOWN, "more signal")}.</li>
      )}
    </ul>
  );
}
