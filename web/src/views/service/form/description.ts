// The parts of a description that have several forms, each in the one form that is edited.

import type { ObservationDetails, Service } from "../../../api/types";

export type Description = Partial<Omit<Service, "live">>;

/** Every property with all its details. A list of these is itself a valid `observes`. */
export function properties(observes: Description["observes"]): ObservationDetails[] {
  if (!observes) return [];
  if (typeof observes === "string") return [{ property: observes }];
  if (Array.isArray(observes))
    return observes.map((item) => (typeof item === "string" ? { property: item } : item));
  return Object.entries(observes).map(([property, item]) =>
    typeof item === "string" ? { property, field: item } : { property, ...item },
  );
}

export const COORDINATES = ["Latitude", "Longitude", "End latitude", "End longitude"] as const;

/** The `value` and `onChange` of one of the `COORDINATES` of a location. */
export function coordinate<Degrees>(location: unknown, at: number, onChange: (location: never) => void) {
  const { lat, lon } = (location ?? {}) as { lat?: Degrees; lon?: Degrees };
  const given: (Degrees | undefined)[] = Array.isArray(location) ? location.flat() : [lat, lon];
  const change = (degrees: Degrees | undefined) => {
    const all = COORDINATES.map((_, index) => (index === at ? degrees : given[index]) ?? null);
    const [start, end] = [all.slice(0, 2), all.slice(2)];
    const has = (point: unknown[]) => point.some((one) => one !== null);
    // One that is half filled in goes to the server as it is, which says what is missing.
    onChange((has(end) ? [start, end] : has(start) ? start : undefined) as never);
  };
  return { value: given[at], onChange: change };
}
