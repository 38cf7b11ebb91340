import {
  type Completion,
  type CompletionContext,
  type CompletionResult,
  snippetCompletion,
} from "@codemirror/autocomplete";
import { answer, api } from "../api/client";
import type { Service } from "../api/types";
import { counted } from "../words/numbers";
import { unitText } from "../words/units";
import { servicesBehind } from "./constants";
import { FUNCTIONS, firstWord, PHRASES } from "./forms";
import {
  COMBINATIONS,
  KEYWORDS,
  METRICS,
  NAME,
  PRIORITIES,
  RELIEFS,
  SEVERITIES,
  STRATEGIES,
  TIME_UNITS,
  unquoted,
} from "./grammars";
import { zones } from "./zones";

const PARTIAL = /(?:"[^"\n@]*(?<=@"[^"]*)|\$?[\p{L}\d_.-]*)$/u;
const PROPERTY = new RegExp(`(${NAME})@$`, "u");
const IN_ZONE = /^[^#]*\bzone\s*"([^"]*)$/i;
const IN_HOURS = /\bduring\s*\(\s*"[^"]*$/i;
const IN_TEXT = /^(?:[^"]|"(?:\\.|[^"\\])*")*"(?:\\.|[^"\\])*$/;
/** What follows a number, and so may be its unit. Digits in a name are no number. */
const AFTER_NUMBER = /(?<![\p{L}_][\p{L}\d_.-]*)\d[\d.]*(?:e[+-]?\d+)?\s*([\p{L}°%‰/[][^\s,()]*)$/u;
/** Shorter beginnings of keywords are also units, such as `h`, `in` and `rem`. */
const LEAST_OF_A_KEYWORD = 4;
const SPANS = ["seconds", "minutes", "hours", "days", "weeks"];

/** Where only a few words can follow. */
const FIXED: [RegExp, string[]][] = [
  [/\b(?:detect|as|each)\s+$|#[^\n]*$/i, []],
  [/\b(?:require|prefer)\s+(?:[^\n]*,\s*)?$/i, METRICS],
  [/\)\s*either\s+$/i, ["way"]],
  [/\bcombine\s+$/i, COMBINATIONS],
  [/\badapt\s+$/i, STRATEGIES],
  [/\bpriority\s+$/i, PRIORITIES],
  [/\bseverity\s+$/i, SEVERITIES],
  [/\bremind\s+$/i, ["every"]],
  [/\boverload\s+$/i, RELIEFS],
  [/\bclear\s+$/i, ["after", "when"]],
  [/\b(?:per|start\s+of)\s+[\d.]+\s+$/i, [...SPANS, "months"]],
  [/\b(?:for|within|over|every|after|wait)\s+[\d.]+\s+$/i, SPANS],
];

const FORMS: Completion[] = [
  ...FUNCTIONS.map(([template, help]) => ({
    ...form(template, help),
    label: firstWord(template),
    displayLabel: template.replace(/[[\]]| within .*/g, ""),
  })),
  ...PHRASES.map(([template, help]) => form(template, help)),
  { label: "severity", apply: "severity ", type: "opening", detail: "how severe the alarm is", boost: -1 },
  { label: "zone", apply: 'zone "', type: "opening", detail: "the time zone of days and hours", boost: -1 },
];
const ANYWHERE = [...FORMS, ...KEYWORDS.filter((one) => !FORMS.some(({ label }) => label === one)).map(word)];

const CLAUSES = ANYWHERE.filter(({ displayLabel }) => !displayLabel);

function word(label: string): Completion {
  return { label, boost: -1 };
}

function form(template: string, detail: string): Completion {
  let fields = 0;
  const snippet = template.replace(/\[(.*?)\]/g, (_, text) => `#{${++fields}:${text}}`);
  return snippetCompletion(`${snippet}#{}`, { ...word(template.replace(/ "?\[.*/, "")), detail });
}

/** Offers the properties, constants, features and classes that are really registered, and the words of the language. */
export async function completeRequest(context: CompletionContext): Promise<CompletionResult | null> {
  const line = context.state.doc.lineAt(context.pos);
  const upToHere = line.text.slice(0, context.pos - line.from).slice(-500);
  const zone = IN_ZONE.exec(upToHere)?.[1];
  if (zone !== undefined) return { from: context.pos - zone.length, options: zones() };
  if (IN_HOURS.test(upToHere)) return null;
  const typed = PARTIAL.exec(upToHere)?.[0] ?? "";
  const before = upToHere.slice(0, upToHere.length - typed.length);
  const from = context.pos - typed.length;
  const neighbours = () => servicesBehind(context.state.sliceDoc(0, from));

  const property = PROPERTY.exec(before)?.[1];
  if (property) {
    const variables = new Set(context.state.doc.toString().match(/(?<=each\s+)\$[\p{L}\d_]+/giu));
    const own = [...variables].map((label) => ({ label, detail: "each instance's feature", boost: 1 }));
    const observed = await terms("feature", typed, unquoted(property));
    const stated = observed.length > 0 ? [] : featuresWith(unquoted(property), await neighbours());
    return { from, options: [...own, ...observed, ...stated] };
  }
  if (/\beach\s+(?:\$\S+\s+)?in\s+$/i.test(before)) return { from, options: await terms("class", typed) };
  if (IN_TEXT.test(upToHere)) return null;
  const fixed = FIXED.find(([pattern]) => pattern.test(before))?.[1];
  if (!context.explicit && fixed !== SEVERITIES && !/^[\p{L}_]/u.test(typed)) return null;
  const words = fixed?.map(word) ?? ANYWHERE;
  // A word that is already whole needs no offer, which would swallow the Enter after it.
  const isUnit = /\d\s+$/.test(before) && TIME_UNITS.includes(typed.toLowerCase());
  if (!context.explicit && (isUnit || words.some(({ label }) => label === typed))) return null;
  if (fixed) return { from, options: words };
  // A service may have any unit, so Enter is safe only if nothing is offered that a unit could match.
  const unit = context.explicit ? undefined : AFTER_NUMBER.exec(upToHere)?.[1];
  if (unit) {
    const begun = CLAUSES.filter(({ label }) => label.startsWith(unit));
    return unit.length < LEAST_OF_A_KEYWORD ? null : { from, options: begun };
  }
  const [properties, services] = await Promise.all([terms("property", typed), neighbours()]);
  const stated = constants(services).filter((one) => !properties.some(({ label }) => label === one.label));
  return { from, options: [...properties, ...stated, ...words], getMatch: matchInName };
}

/** A function is shown with its arguments, after the name that was matched. */
function matchInName(_: Completion, matched: readonly number[] = []): readonly number[] {
  return matched;
}

function constants(services: Service[]): Completion[] {
  const names = new Set(services.flatMap(({ constants }) => Object.keys(constants ?? {})));
  return [...names].map((name) => ({ label: `${written(name)}@`, type: "property", detail: "constant" }));
}

function featuresWith(constant: string, services: Service[]): Completion[] {
  const stated = services.flatMap(({ feature, constants }) =>
    feature && constants && Object.hasOwn(constants, constant)
      ? [[feature, constants[constant]] as const]
      : [],
  );
  return [...new Map(stated)].map(([feature, value]) => ({ label: written(feature), detail: String(value) }));
}

function written(name: string): string {
  return /^[\p{L}_](?:[\p{L}\d_.-]*[\p{L}\d_])?$/u.test(name) ? name : JSON.stringify(name);
}

async function terms(
  kind: "property" | "feature" | "class",
  typed: string,
  property?: string,
): Promise<Completion[]> {
  const query = { kind, q: typed.replace(/^"/, ""), property, limit: 50 };
  // With no server there is nothing to offer, and the page says why.
  const found = await answer(api.GET("/api/v1/vocabulary", { params: { query } })).catch(() => undefined);
  return (found?.terms ?? []).map(({ text, count, unit }) => ({
    label: kind === "property" ? `${text}@` : text,
    type: kind,
    detail: [unit && unitText(unit), counted(count, kind === "class" ? "feature" : "service")]
      .filter(Boolean)
      .join(" · "),
  }));
}
