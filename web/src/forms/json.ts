/** JSON with one line for each top-level key, which reads better than one for each number. */
export function spread(object: object): string {
  const inline = (value: unknown) =>
    JSON.stringify(value, null, 1)
      .replace(/([[{])\n */g, "$1")
      .replace(/\n *([\]}])/g, "$1")
      .replace(/\n */g, " ");
  const lines = Object.entries(object).flatMap(([key, value]) =>
    value === undefined ? [] : [`  ${JSON.stringify(key)}: ${inline(value)}`],
  );
  return `{\n${lines.join(",\n")}\n}`;
}

/** Undefined unless the text is one JSON object. An empty text counts as an empty one. */
export function objectIn(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text.trim() || "{}");
    return typeof value === "object" && value !== null && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
