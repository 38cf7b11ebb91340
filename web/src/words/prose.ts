import { inDashboardTerms } from "./remedies";
import { clockText } from "./times";

const INSTANT = /(?<![`"\w])\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z(?![`"])/g;

export function withLocalTimes(text: string): string {
  return text.replace(INSTANT, (time) => clockText(time));
}

/**
 * The server's messages start in lower case, have no full stop, and give times in UTC. A name that starts one
 * is left as it is, and so is a time that is quoted from the input.
 */
export function sentence(text: string): string {
  const opened = withLocalTimes(inDashboardTerms(text)).replace(/^[a-z](?=[a-z]*(?:[ ,]|$))/, (letter) =>
    letter.toUpperCase(),
  );
  return /[.?!]$|^$/.test(opened) ? opened : `${opened}.`;
}
