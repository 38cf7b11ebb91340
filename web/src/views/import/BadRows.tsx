import { Failure } from "../../api/client";
import { Failed } from "../../parts/Callout";
import { Prose } from "../../parts/Prose";

/** A new line, unless it quotes the input behind a bar. */
const BREAK = /\n(?! {2}\|)/;

/** A refused import. The server gives each further bad row a line of its own. */
export function BadRows({ failure: { problem } }: { failure: Failure }) {
  const [detail = "", ...afterDetail] = problem.detail.split(BREAK);
  const [remedy = "", ...afterRemedy] = problem.remedy.split(BREAK);
  const others = [...afterDetail, ...afterRemedy].map((line) => line.trim()).filter(Boolean);
  return (
    <>
      <Failed failure={new Failure({ ...problem, detail, remedy })} />
      {others.length > 0 && (
        <ul class="stack tight small" aria-label="Further bad rows">
          {others.map((line) => (
            <li key={line}>
              <Prose text={line} />
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
