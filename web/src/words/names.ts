import { unitText } from "./units";

const LONGEST = 30;
/** Text in quotes, to be passed over, or the word after a number. */
const AFTER_NUMBER = /"(?:\\.|[^"\\])*"|(?<=\d )[A-Za-z[][^\s,()"]*/g;

/** The names that were shortened alike: one of them, and how many letters all share at their start and their end. */
type Namesakes = { first: string[]; start: number; end: number; shortest: number };

/** It is kept for the life of the page, so that a name reads the same in every view. */
const met = new Map<string, Namesakes>();

/**
 * A long IRI by its last part, and a name that is still too long by its two ends. Once two names have come out
 * alike, each is given by the words in which they differ. Show the whole one in a title.
 */
export function short(name: string): string {
  if (name.length <= LONGEST) return name;
  const local = [...(/^(?:https?:|urn:).*[/#:]([^/#:]+)$/.exec(name)?.[1] ?? name)];
  const tail = local.slice(-12).join("");
  const brief = local.length <= LONGEST ? local.join("") : `${local.slice(0, 11).join("")}…${tail}`;
  const letters = [...name];
  const namesakes = meet(brief, letters);
  return namesakes.start === letters.length && namesakes.end === letters.length
    ? brief
    : differing(letters, namesakes, tail);
}

function meet(brief: string, letters: string[]): Namesakes {
  const { length } = letters;
  const { first, start, end, shortest } = met.get(brief) ?? {
    first: letters,
    start: length,
    end: length,
    shortest: length,
  };
  const namesakes = {
    first,
    start: Math.min(start, sharedStart(first, letters)),
    end: Math.min(end, sharedStart(first.toReversed(), letters.toReversed())),
    shortest: Math.min(shortest, length),
  };
  met.set(brief, namesakes);
  return namesakes;
}

function sharedStart(one: string[], other: string[]): number {
  const at = one.findIndex((letter, index) => letter !== other[index]);
  return at < 0 ? one.length : at;
}

function differing(letters: string[], { start, end, shortest }: Namesakes, tail: string): string {
  const text = (from: number, to?: number) => letters.slice(from, to).join("");
  const stop = letters.length - Math.min(end, shortest - start);
  // A number alone says little, so the word before it stays.
  const lead = /(?:\p{L}{1,10}[-_]?)?\d{0,6}$/u.exec(text(0, start))?.[0] ?? "";
  const [, trail = "", rest = ""] = /^([\p{L}\d]{0,10})(.*)$/su.exec(text(stop)) ?? [];
  const opening = [...lead].length < start ? "…" : "";
  return `${opening}${lead}${text(start, stop)}${trail}${rest.length > tail.length + 1 ? `…${tail}` : rest}`;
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
