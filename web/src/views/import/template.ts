import { objectIn, spread } from "../../forms/json";
import { distinct, type Table } from "./table";

/** A first guess, from the headings. Of the columns that could be the id, one that differs in every row comes first. */
export function guessTemplate(table: Table): string {
  const { columns } = table;
  const all = (pattern: RegExp) => columns.filter((name) => pattern.test(name)).map((name) => `{${name}}`);
  const first = (pattern: RegExp) => all(pattern)[0];
  // A latitude goes with the longitude of the same stem, wherever that column stands.
  const stem = (name: string) => name.replace(/(lat(itude)?|lon|lng|long(itude)?)\}$/i, "");
  const longitudes = all(/(^|[\W_])(lon|lng|long|longitude)$/i);
  const points = all(/(^|[\W_])lat(itude)?$/i)
    .flatMap((lat) => longitudes.filter((lon) => stem(lon) === stem(lat)).map((lon) => [lat, lon]))
    .slice(0, 2);
  const accuracy = first(/^accuracy$/i);
  const unit = first(/^units?$/i);
  const ids = [/^(id|service|sensor)$/i, /[\W_]id$/i, /id$/i, /serial|eui|device|sensor|name|tag/i].flatMap(
    all,
  );
  const template = {
    id: ids.find((id) => distinct(table, id) === table.rows.length) ?? ids[0] ?? first(/./),
    feature: first(/^(feature|place|site|road|street|room)$/i),
    class: first(/^class$/i),
    location: points.length > 1 ? points : points[0],
    observes: [{ property: first(/^(observes|property|measures)$/i) ?? "value", unit }],
    period: first(/^period$/i),
    qos: accuracy && { accuracy },
  };
  return spread(template);
}

/** How many services the rows come to. Undefined if the template is not one object with an id. */
export function idCount(table: Table, template: string): number | undefined {
  const { id } = (objectIn(template) ?? {}) as { id?: unknown };
  return typeof id === "string" ? distinct(table, id) : undefined;
}
