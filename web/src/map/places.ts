import { CRS, latLng, type Point } from "leaflet";
import type { Listing } from "../api/types";

/** The services at one location. Its points are projected once, at zoom 0. */
export type Place = { name: string; points: Point[]; middle: Point; services: Listing[] };

export function placesOf(services: readonly Listing[]): Place[] {
  const places = new Map<string, Place>();
  for (const service of services) {
    const points = (service.location ?? []).map(([lat = 0, lon = 0]) =>
      CRS.EPSG3857.latLngToPoint(latLng(lat, lon), 0),
    );
    const [first, last = first] = points;
    if (!first || !last) continue;
    // The two directions of a road lie on one line, and would hide each other.
    const middle = first.add(last).divideBy(2);
    const key = `${middle.x} ${middle.y}`;
    const place = places.get(key) ?? { name: service.feature ?? service.id, points, middle, services: [] };
    place.services.push(service);
    places.set(key, place);
  }
  return [...places.values()];
}
