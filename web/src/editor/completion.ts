import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { answer, api } from "../api/client";
import { counted } from "../words/numbers";
import { KEYWORDS, METRICS, NAME, OPERATORS, PRIORITIES, RELIEFS, STRATEGIES } from "./grammars";

const PARTIAL = /(?:"[^"\n@]*(?<=@"[^"]*)|\$?[\p{L}\d_.-]*)$/u;
const PROPERTY = new RegExp(`(${NAME})@$`, "u");

/** Where only a few words can follow. */
const FIXED: [RegExp, string[]][] = [
  [/\b(?:require|prefer)\s+(?:[^\n]*,\s*)?$/i, METRICS],
  [/\)\s*either\s+$/i, ["way"]],
  [/\badapt\s+$/i, STRATEGIES],
  [/\bpriority\s+$/i, PRIORITIES],
  [/\boverload\s+$/i, RELIEFS],
  [/\b(?:detect|as|each)\s+$|#[^\n]*$/i, []],
];

/** Offers the properties, features and classes that are really registered, and the words of the language. */
export async function completeRequest(context: CompletionContext): Promise<CompletionResult | null> {
  const line = context.state.doc.lineAt(context.pos);
  const upToHere = line.text.slice(0, context.pos - line.from).slice(-500);
  const typed = PARTIAL.exec(upToHere)?.[0] ?? "";
  const before = upToHere.slice(0, upToHere.length - typed.length);
  const from = context.pos - typed.length;

  const property = PROPERTY.exec(before)?.[1];
  if (property) {
    const variables = new Set(context.state.doc.toString().match(/(?<=each\s+)\$[\p{L}\d_]+/giu));
    const own = [...variables].map((label) => ({ label, detail: "each instance's feature", boost: 1 }));
    return {
      from,
      options: [...own, ...(await terms("feature", typed, property.replace(/^["<]|[">]$/g, "")))],
    };
  }
  if (/\beach\s+(?:\$\S+\s+)?in\s+$/i.test(before)) return { from, options: await terms("class", typed) };
  if (!context.explicit && !/^[\p{L}_]/u.test(typed)) return null;
  const fixed = FIXED.find(([pattern]) => pattern.test(before))?.[1];
  const words = (fixed ?? [...OPERATORS, ...KEYWORDS]).map((label) => ({ label, boost: -1 }));
  const properties = fixed ? [] : await terms("property", typed);
  // A word that is already whole needs no offer, which would swallow the Enter after it.
  if (!context.explicit && words.some(({ label }) => label === typed)) return null;
  return { from, options: [...properties, ...words] };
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
    detail: [unit, counted(count, kind === "class" ? "feature" : "service")].filter(Boolean).join(" · "),
  }));
}
