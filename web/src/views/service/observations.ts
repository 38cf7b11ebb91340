import type { Service } from "../../api/types";

type Observation = { property: string; field: string; unit?: string };

/** What a service observes, from any of the forms that a description may give it in. */
export function observations({ observes }: Service): Observation[] {
  if (!observes) return [];
  if (typeof observes === "string") return [{ property: observes, field: observes }];
  return Object.entries(observes).map(([key, item]) => {
    if (typeof item === "string") return { property: Array.isArray(observes) ? item : key, field: item };
    const property = item.property ?? key;
    return { property, field: item.field ?? property, unit: item.unit ?? undefined };
  });
}

export function unitsByField(service: Service): Map<string, string> {
  return new Map(observations(service).flatMap(({ field, unit }) => (unit ? [[field, unit] as const] : [])));
}
