// The signals and thresholds of a plan. The server writes its patterns in one form: the signal is on the left, a
// constant is replaced by its value, and a number has its unit's code.

import type { Branch } from "../../../api/types";
import { NAME, unquoted } from "../../../editor/grammars";

export type Threshold = { test: string; value: number; unit?: string };
export type Signal = { text: string; property: string; feature: string; thresholds: Threshold[] };

/** Another request's stream, or a pool of features, is no single sensor's signal. */
const SIGNAL = String.raw`(?<![\p{L}\d_.-])(${NAME})@(${NAME})(?![\p{L}\d_.(-])`;
/** These give a value of the signal's own quantity, so their thresholds belong on its axis. */
const LEVEL = String.raw`(?:avg|twavg|min|max|median|first|last|prev)\(|percentile\([\d.]+, `;
const BEFORE = String.raw`(?<=^|\(|, |\b(?:and|or|not|no) )`;
const AFTER = String.raw`(?=$|[),]| (?:and|or|for|as|over|per|since|from)\b)`;
const TEST = new RegExp(
  String.raw`${BEFORE}(?:${SIGNAL}|(?:${LEVEL})${SIGNAL}[^()@]*\)) [<>=!]=? (-?[\d.]+)(?: ([^\s,()]+))??${AFTER}`,
  "gu",
);

export function signalsOf(tree: Branch): Signal[] {
  const signals = new Map<string, Signal>();
  for (const pattern of patternsOf(tree)) {
    for (const [text, property = "", feature = ""] of pattern.matchAll(new RegExp(SIGNAL, "gu")))
      if (!signals.has(text))
        signals.set(text, { text, property: unquoted(property), feature: unquoted(feature), thresholds: [] });
    for (const [test, property, feature, levelProperty, levelFeature, value, unit] of pattern.matchAll(
      TEST,
    )) {
      const { thresholds } = signals.get(`${property ?? levelProperty}@${feature ?? levelFeature}`) ?? {};
      if (!thresholds?.some((one) => one.test === test))
        thresholds?.push({ test, value: Number(value), unit });
    }
  }
  return [...signals.values()];
}

function patternsOf({ pattern, operands }: Branch): string[] {
  return [pattern, ...operands.flatMap(patternsOf)];
}
