// Just enough of each language to colour it. The server alone decides what a text means.

import { FUNCTIONS, firstWord } from "./forms";

type Kind = "keyword" | "signal" | "value" | "comment";

/** The first rule that fits the start of the text wins. Each is anchored. */
export type Grammar = readonly (readonly [RegExp, Kind | null])[];

const words = (text: string) => text.trim().split(/\s+/);
const oneOf = (list: string[]) => new RegExp(`^(?:${list.join("|")})(?![\\p{L}\\d_:-])`, "iu");

export const METRICS = words("accuracy availability completeness security latency price energy bandwidth");
export const STRATEGIES = words("incremental local global never");
export const PRIORITIES = words("critical high normal low");
export const RELIEFS = words("refuse forward defer shed");
export const SEVERITIES = words("critical major minor warning info");
export const COMBINATIONS = words("median auto");
export const KEYWORDS =
  words(`detect for each in within where as and or not no over every per since start of from to matching
  either way nearest require prefer combine adapt improve by wait clear after when priority overload zone`);
export const TIME_UNITS =
  words(`ms msec millisecond milliseconds s sec secs second seconds m min mins minute minutes
  h hr hrs hour hours d day days w wk week weeks mo month months`);
const SPARQL_KEYWORDS =
  words(`SELECT ASK CONSTRUCT DESCRIBE PREFIX BASE WHERE FROM NAMED GRAPH OPTIONAL UNION MINUS FILTER
  BIND VALUES DISTINCT AS GROUP ORDER BY HAVING ASC DESC LIMIT OFFSET EXISTS NOT IN COUNT SUM AVG MIN MAX SAMPLE STR REGEX`);
const CONTINUOUS = words("REGISTER RSTREAM ISTREAM DSTREAM QUERY WINDOW STREAM ON RANGE STEP TUMBLING ROWS");

const TEXT = /^"(?:\\.|[^"\\\n])*"?/;
const IRI = /^<[^\s<>"]*[:/#][^\s<>"]*>/;
const COMMENT = /^#.*/;
const NUMBER = /^\d+(?:\.\d+)?(?:e[+-]?\d+)?%?/;
const DURATION_PART = String.raw`\d+(?:\.\d+)?[ \t]*(?:${TIME_UNITS.join("|")})`;
/** The `m` of `5 m/s` is no minute. */
const DURATION = new RegExp(String.raw`^${DURATION_PART}(?:[ \t]*${DURATION_PART})*(?![\p{L}\d_/(@])`, "iu");
/** Without its bracket, a word such as `rate` or `last` is a label. */
const CALL = new RegExp(
  String.raw`^(?:${FUNCTIONS.map(([form]) => firstWord(form)).join("|")})(?=\s*\()`,
  "i",
);
/** Elsewhere, `median` and `auto` may be labels. */
const COMBINE = oneOf(COMBINATIONS.map((way) => String.raw`combine[ \t]+${way}`));
/** These words too are labels, unless the rest of their clause follows. */
const SEVERITY = oneOf(SEVERITIES.map((level) => String.raw`severity[ \t]+${level}`));
const ALARM_CLAUSE = /^(?:summary(?=\s*")|remind(?=\s+every\b))/i;
const WORD = /^[\p{L}_][\p{L}\d_.-]*/u;

/** The source of a pattern for a bare name, a quoted one or an IRI. */
export const NAME = String.raw`(?:[\p{L}\d_.-]+|"(?:\\.|[^"\\\n])*"|<[^\s<>]*>)`;

export const unquoted = (name: string) => name.replace(/^["<]|[">]$/g, "");

export const LOOM: Grammar = [
  [COMMENT, "comment"],
  [new RegExp(String.raw`^${NAME}@(?:\$?${NAME})?`, "u"), "signal"],
  [/^[$?][\p{L}\d_]+/u, "signal"],
  [TEXT, "value"],
  [IRI, null],
  [DURATION, "value"],
  [NUMBER, "value"],
  [CALL, "keyword"],
  [COMBINE, "keyword"],
  [SEVERITY, "keyword"],
  [ALARM_CLAUSE, "keyword"],
  [oneOf(["true", "false"]), "value"],
  [oneOf([...KEYWORDS, ...SPARQL_KEYWORDS, ...CONTINUOUS]), "keyword"],
  [WORD, null],
];

export const SPARQL: Grammar = [
  [COMMENT, "comment"],
  [/^[$?][\p{L}\d_]+/u, "signal"],
  [TEXT, "value"],
  [IRI, null],
  [NUMBER, "value"],
  [/^@\w+/, "keyword"],
  [oneOf([...SPARQL_KEYWORDS, "a"]), "keyword"],
  [/^[\p{L}\d_-]*:[\p{L}\d_-]*/u, null],
  [WORD, null],
];

export const JSON_TEXT: Grammar = [
  [/^"(?:\\.|[^"\\\n])*"(?=\s*:)/, "keyword"],
  [/^"[^"\n]*\{[^"\n]+\}[^"\n]*"/, "signal"],
  [TEXT, "value"],
  [NUMBER, "value"],
  [WORD, null],
];

export function nextToken(grammar: Grammar, text: string): { length: number; kind: Kind | null } {
  for (const [pattern, kind] of grammar) {
    const length = pattern.exec(text)?.[0].length;
    if (length) return { length, kind };
  }
  return { length: 1, kind: null };
}
