import type { Scalar } from "../api/types";
import { amount, scalar } from "./numbers";

/** The codes whose everyday spelling follows no rule. */
const SPELLINGS = new Map([
  ["1", ""],
  ["count", ""],
  ["Cel", "°C"],
  ["[degF]", "°F"],
  ["[degR]", "°R"],
  ["deg", "°"],
  ["[mi_i]/h", "mph"],
  ["har", "ha"],
  ["[sft_i]", "ft²"],
  ["[cft_i]", "ft³"],
  ["[gal_us]", "gal"],
  ["[gal_br]", "imp gal"],
  ["mm[Hg]", "mmHg"],
  ["[in_i'Hg]", "inHg"],
  ["N.m", "Nm"],
  ["Ohm", "Ω"],
  ["kOhm", "kΩ"],
  ["1/h", "/h"],
  ["[ppth]", "‰"],
  ["[pptr]", "ppt"],
]);

/** A UCUM code as people write it. A unit that is a service's own stays as it is. */
export function unitText(code: string): string {
  return SPELLINGS.get(code) ?? code.replace(/[^/]+/g, (part) => SPELLINGS.get(part) || symbol(part));
}

function symbol(code: string): string {
  return code
    .replace(/^\[([a-z]+)(?:_[a-z]+)?\]$/i, "$1")
    .replace(/^([kMGm]?[WA])\.([hs])$/, "$1$2")
    .replace(/^u(?=(?:[msgVAST]|Sv)$)/, "µ")
    .replace(/^([ck]?m|s)([23])$/, (_, base, power) => base + (power === "2" ? "²" : "³"))
    .replace(/^((?:[kMG]|Ki)?B)y$/, "$1");
}

/** Only a number has a unit. */
export function measured(value: Scalar | undefined, code?: string): string {
  return withUnit(scalar(value), typeof value === "number" ? code : undefined);
}

/** For an estimate, whose further digits mean nothing. */
export function estimated(value: number, code?: string | null): string {
  return withUnit(amount(value), code);
}

function withUnit(text: string, code?: string | null): string {
  const unit = code ? unitText(code) : "";
  return text + (/^(?:[%‰°]?$|\/)/.test(unit) ? unit : `\u00a0${unit}`);
}
