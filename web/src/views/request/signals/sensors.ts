// Finds the sensors behind a plan's signals, and reads what they sent in a period.

import { answer, api, Failure } from "../../../api/client";
import type { Service } from "../../../api/types";
import { thinnedPause } from "../../../history/charts";
import type { Period } from "../../../history/period";
import { outlineOf, readingsOf } from "../../../history/streams";
import { offeredBy } from "../../../shell/address";
import { valuesOf } from "../../service/comparison/traces";
import { observations } from "../../service/observations";
import { type Point, standing, withGaps } from "../../service/points";
import type { Signal } from "./conditions";

export type Series = { service: string; unit?: string; points: Point<number | null>[] };
export type Wanted = Pick<Signal, "text" | "property" | "feature">;
/** A signal, and a service that has delivered it. */
export type Delivery = readonly [signal: string, service: string];

const MOST_SENSORS = 24;
const MOST_SERIES = 3;

/** By signal, the calibrated readings of the plan's members, and of the services that stood in for them. */
export async function seriesOf(
  signals: readonly Wanted[],
  members: readonly string[],
  deliveries: readonly Delivery[],
  period: Period,
  stop: AbortSignal,
): Promise<Map<string, Series[]>> {
  const services = await sensorsBehind([...deliveries.map(([, service]) => service), ...members], stop);
  const outlines = new Map<string, ReturnType<typeof outline>>();
  const outline = (id: string) => outlineOf(readingsOf(id), period, stop);
  const series = async ({ service, field, unit }: ReturnType<typeof sourcesOf>[number]): Promise<Series> => {
    const asked = outlines.get(service.id) ?? outline(service.id);
    outlines.set(service.id, asked);
    const read = await asked;
    const log = { readings: standing(read.entries), comparisons: service.live?.comparisons ?? [] };
    const points = withGaps(valuesOf(log, field).calibrated, undefined, thinnedPause(read));
    return { service: service.id, unit, points };
  };
  const entry = async (signal: Wanted) => {
    const all = await Promise.all(sourcesOf(signal, services, deliveries).slice(0, MOST_SERIES).map(series));
    return [signal.text, all] as const;
  };
  return new Map(await Promise.all(signals.map(entry)));
}

function sourcesOf(
  { text, property, feature }: Wanted,
  services: Service[],
  deliveries: readonly Delivery[],
) {
  return services.flatMap((service) => {
    const isAtFeature = [service.feature, service.id].some((name) => name && isNamed(name, feature));
    const hasDelivered = deliveries.some(([signal, id]) => signal === text && id === service.id);
    const observed = observations(service).find((one) => isNamed(one.property, property));
    return observed && (isAtFeature || hasDelivered) ? [{ ...observed, service }] : [];
  });
}

/** An IRI may be given by its last part. */
function isNamed(one: string, other: string): boolean {
  const local = (name: string) => name.replace(/^.*[/#:]/, "");
  return one === other || local(one) === other || local(other) === one;
}

/** A member that is another request is replaced by its own members. */
async function sensorsBehind(members: readonly string[], signal: AbortSignal): Promise<Service[]> {
  const ids = new Set(members);
  const sensors: Service[] = [];
  for (const id of ids) {
    if (sensors.length === MOST_SENSORS) break;
    const offer = offeredBy(id);
    try {
      if (offer) {
        const params = { path: { name: offer.name }, query: { key: offer.key, limit: 1 } };
        const { instances } = await answer(api.GET("/api/v1/requests/{name}", { params, signal }));
        for (const member of instances[0]?.members ?? []) ids.add(member);
      } else
        sensors.push(await answer(api.GET("/api/v1/services/{id}", { params: { path: { id } }, signal })));
    } catch (error) {
      // It has been deleted, or the token does not cover it. The others can still be drawn.
      if (![403, 404].includes(Failure.of(error).problem.status)) throw error;
    }
  }
  return sensors;
}
