// A first guess at a template, from a table's headings. The server reads the table itself.

import { spread } from "./json";

/** The first line that has the most cells and no number, since a title may stand above the headings. */
export async function headings(file: Blob): Promise<string[]> {
  const lines = decode(new Uint8Array(await file.slice(0, 65_536).arrayBuffer())).split(/\r\n|\r|\n/);
  const rows = lines.slice(0, 10).filter((line) => !/^sep=/i.test(line));
  const splits = rows.flatMap((line) =>
    [",", ";", "\t", "|"].map((mark) => cells(line, mark).filter(Boolean)),
  );
  const worded = splits.filter((split) => !split.some((cell) => /^[\d.,-]+$|[;\t]/.test(cell)));
  return [...new Set(worded.reduce((best, split) => (split.length > best.length ? split : best), []))];
}

/** Spreadsheets also write UTF-16 and Windows-1252. */
function decode(bytes: Uint8Array): string {
  const mark = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  try {
    return new TextDecoder(mark, { fatal: true }).decode(bytes, { stream: true });
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

function cells(line: string, mark: string): string[] {
  const found = line.match(new RegExp(`(?:"[^"]*"|[^"${mark}])*(?:[${mark}]|$)`, "g")) ?? [];
  return found
    .filter(Boolean)
    .map((cell) => (cell.endsWith(mark) ? cell.slice(0, -1) : cell).trim().replace(/^"|"$/g, ""));
}

export function guessTemplate(columns: string[]): string {
  const all = (pattern: RegExp) => columns.filter((name) => pattern.test(name)).map((name) => `{${name}}`);
  const first = (pattern: RegExp) => all(pattern)[0];
  // A latitude goes with the longitude of the same stem, wherever that column stands.
  const stem = (name: string) => name.replace(/(lat(itude)?|lon|lng|long(itude)?)\}$/i, "");
  const longitudes = all(/(^|[\W_])(lon|lng|long|longitude)$/i);
  const points = all(/(^|[\W_])lat(itude)?$/i)
    .flatMap((lat) => longitudes.filter((lon) => stem(lon) === stem(lat)).map((lon) => [lat, lon]))
    .slice(0, 2);
  const accuracy = first(/^accuracy$/i);
  const template = {
    id: first(/^(id|service|sensor)$/i) ?? first(/[\W_]id$/i) ?? first(/id$/i) ?? first(/./),
    feature: first(/^(feature|place|site|road|street|room)$/i),
    class: first(/^class$/i),
    location: points.length > 1 ? points : points[0],
    observes: first(/^(observes|property|measures)$/i) ?? ["value"],
    period: first(/^period$/i),
    qos: accuracy && { accuracy },
  };
  return spread(template);
}
