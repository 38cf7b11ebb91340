import { sentence } from "../words/prose";

/** A message of the server's, with what it puts in backticks set as code. */
export function Prose({ text }: { text: string }) {
  const pieces = sentence(text).split(/`([^`]+)`/);
  return <>{pieces.map((piece, index) => (index % 2 ? <code class="quoted">{piece}</code> : piece))}</>;
}
