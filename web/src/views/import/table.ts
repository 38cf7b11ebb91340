// Enough of a table to offer its columns and count its rows. The server reads the table itself.

export type Table = { columns: string[]; rows: string[][] };

const SEPARATORS = [",", ";", "\t", "|"];

/** The headings are the first line that has the most cells and no number, since a title may stand above them. */
export function readTable(bytes: Uint8Array): Table {
  const text = decode(bytes).replace(/^sep=.*[\r\n]+/i, "");
  const lines = SEPARATORS.flatMap((mark) =>
    records(text.slice(0, 65_536), mark)
      .slice(0, 10)
      .map((cells, at) => ({ mark, at, cells, width: cells.filter(Boolean).length })),
  );
  const [header] = lines
    .filter(({ cells }) => !cells.some((cell) => /^[\d.,-]+$|[;\t]/.test(cell)))
    .sort((one, other) => other.width - one.width || one.at - other.at);
  if (!header) return { columns: [], rows: [] };
  return { columns: header.cells, rows: records(text, header.mark).slice(header.at + 1) };
}

/** How many different texts a template such as `loop-{No}` gives. */
export function distinct({ columns, rows }: Table, text: string): number {
  const places = placeholders(text).map((name) => placeOf(columns, name));
  return new Set(rows.map((row) => places.map((at) => row[at]).join("\n"))).size;
}

export function placeholders(text: string): string[] {
  return [...text.matchAll(/\{([^{}"]+)\}/g)].map(([, name = ""]) => name);
}

/** As on the server, letter case counts only between columns that differ in nothing else. It is -1 if there is none. */
export function placeOf(columns: string[], name: string): number {
  const exact = columns.indexOf(name);
  return exact >= 0 ? exact : columns.findIndex((column) => column.toLowerCase() === name.toLowerCase());
}

/** Spreadsheets also write UTF-16 and Windows-1252. */
function decode(bytes: Uint8Array): string {
  const mark = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  try {
    return new TextDecoder(mark, { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

/** Without those that are empty. */
function records(text: string, mark: string): string[][] {
  const cell = new RegExp(`(?: *"((?:[^"]|"")*)" *|([^${mark}\\r\\n]*))([${mark}]|[\\r\\n]+|$)`, "gy");
  const all: string[][] = [];
  let row: string[] = [];
  for (const [, quoted, plain = "", end] of text.matchAll(cell)) {
    row.push((quoted?.replaceAll('""', '"') ?? plain).trim());
    if (end === mark) continue;
    if (row.some(Boolean)) all.push(row);
    row = [];
  }
  return all;
}
