import { LOOM, nextToken } from "../../editor/grammars";

/** After these, `clear` is a name or a label. */
const BEFORE_A_NAME = /^(?:detect|as|in|where|and|or|not|[(,<>=+*/-])$/i;

/** Whether the text of one request has a `clear` clause, and so raises alarms. */
export function hasClear(text: string): boolean {
  let previous = "";
  for (let at = 0; at < text.length; ) {
    const { length, kind } = nextToken(LOOM, text.slice(at));
    const token = text.slice(at, at + length);
    if (kind === "keyword" && /^clear$/i.test(token) && !BEFORE_A_NAME.test(previous)) return true;
    if (kind !== "comment" && token.trim()) previous = token;
    at += length;
  }
  return false;
}
