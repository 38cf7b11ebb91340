import { sentence } from "../words/prose";

/** The server quotes a faulty line, and a caret under it, each behind a bar. */
const MARGIN = /\n {2}\| ?/;

/** A message of the server's, as a sentence. */
export function Prose({ text }: { text: string }) {
  const [message = "", ...quoted] = text.split(MARGIN);
  return (
    <>
      <Quoting text={sentence(message)} />
      {quoted.length > 0 && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys scroll only what has the focus
        <code class="pointed" tabIndex={0}>
          {quoted.join("\n")}
        </code>
      )}
    </>
  );
}

/** Sets what is in backticks as code. */
export function Quoting({ text }: { text: string }) {
  const pieces = text.split(/`([^`]+)`/);
  return <>{pieces.map((piece, index) => (index % 2 ? <code class="quoted">{piece}</code> : piece))}</>;
}
