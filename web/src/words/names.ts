import { unitText } from "./units";

const LONGEST = 30;
/** Text in quotes, to be passed over, or the word after a number. */
const AFTER_NUMBER = /"(?:\\.|[^"\\])*"|(?<=\d )[A-Za-z[][^\s,()"]*/g;

/** A long IRI by its last part, and a name that is still too long by its two ends. Show the whole one in a title. */
export function short(name: string): string {
  if (name.length <= LONGEST) return name;
  const local = /^(?:https?:|urn:).*[/#:]([^/#:]+)$/.exec(name)?.[1] ?? name;
  const letters = [...local];
  return letters.length <= LONGEST
    ? local
    : `${letters.slice(0, 11).join("")}…${letters.slice(-12).join("")}`;
}

/** At most three names, and how many more. */
export function listed(names: readonly string[]): string {
  const more = names.length - 3;
  return names.slice(0, 3).map(short).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** A pattern with its IRIs shortened and everyday units, to be read and not to be run. */
export function shortPattern(pattern: string): string {
  return pattern
    .replace(/<((?:https?|urn):[^\s<>]+)>/g, (_, iri: string) => short(iri))
    .replace(AFTER_NUMBER, (word) => (word.startsWith('"') ? word : unitText(word) || word));
}
