import { type Completion, insertCompletionText, pickedCompletion } from "@codemirror/autocomplete";
import type { EditorView } from "@codemirror/view";

/** Browsers list some zones under former names, which a server's database may lack. */
const RENAMED: Record<string, string> = {
  "Africa/Asmera": "Africa/Asmara",
  "America/Buenos_Aires": "America/Argentina/Buenos_Aires",
  "America/Catamarca": "America/Argentina/Catamarca",
  "America/Coral_Harbour": "America/Atikokan",
  "America/Cordoba": "America/Argentina/Cordoba",
  "America/Godthab": "America/Nuuk",
  "America/Indianapolis": "America/Indiana/Indianapolis",
  "America/Jujuy": "America/Argentina/Jujuy",
  "America/Louisville": "America/Kentucky/Louisville",
  "America/Mendoza": "America/Argentina/Mendoza",
  "Asia/Calcutta": "Asia/Kolkata",
  "Asia/Katmandu": "Asia/Kathmandu",
  "Asia/Rangoon": "Asia/Yangon",
  "Asia/Saigon": "Asia/Ho_Chi_Minh",
  "Atlantic/Faeroe": "Atlantic/Faroe",
  "Europe/Kiev": "Europe/Kyiv",
  "Pacific/Enderbury": "Pacific/Kanton",
  "Pacific/Ponape": "Pacific/Pohnpei",
  "Pacific/Truk": "Pacific/Chuuk",
};

/** The browser's own comes first. */
export function zones(): Completion[] {
  const current = (name: string) => RENAMED[name] ?? name;
  const own = current(Intl.DateTimeFormat().resolvedOptions().timeZone);
  return [...new Set([own, "UTC", ...Intl.supportedValuesOf("timeZone").map(current)])].map((label) => ({
    label,
    apply,
    ...(label === own && { detail: "this browser's", boost: 1 }),
  }));
}

/** Replaces the rest of a name that is already there, and leaves one closing quote. */
function apply(view: EditorView, zone: Completion, from: number, to: number): void {
  const rest = /^[\w/+-]*"/.exec(view.state.sliceDoc(to, view.state.doc.lineAt(to).to))?.[0] ?? "";
  view.dispatch({
    ...insertCompletionText(view.state, `${zone.label}"`, from, to + rest.length),
    annotations: pickedCompletion.of(zone),
  });
}
