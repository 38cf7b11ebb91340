import { sentence } from "../words/prose";

/** The server quotes a faulty line, and a caret under it, each behind a bar. */
const MARGIN = /\n {2}\| ?/;

/** A message of the server's, with what it puts in backticks set as code. */
export function Prose({ text }: { text: string }) {
  const [message = "", ...quoted] = text.split(MARGIN);
  const pieces = sentence(message).split(/`([^`]+)`/);
  return (
    <>
      {pieces.map((piece, index) => (index % 2 ? <code class="quoted">{piece}</code> : piece))}
      {quoted.length > 0 && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys scroll only what has the focus
        <code class="pointed" tabIndex={0}>
          {quoted.join("\n")}
        </code>
      )}
    </>
  );
}
