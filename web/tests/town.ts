import type { Server } from "./server";

/** Two generated roads with two sensors each. They have no period, so only a test makes one fail. */
export async function registerTown(server: Server): Promise<void> {
  const roads = [
    ["quay", 55.5],
    ["bridge", 55.51],
  ] as const;
  const kinds = [
    ["radar", 0.99],
    ["loop", 0.95],
  ] as const;
  const services = roads.flatMap(([road, lat]) =>
    kinds.map(([kind, accuracy]) => ({
      id: `${road}-${kind}`,
      feature: road,
      class: "Road",
      location: [lat, 3.5],
      observes: { speed: { unit: "km/h" } },
      qos: { accuracy },
    })),
  );
  await server.post("services", services);
}

/** Both of a road's sensors see the speed. */
export async function drive(server: Server, road: string, speed: number): Promise<void> {
  const time = new Date().toISOString();
  await server.post(
    "events",
    ["radar", "loop"].map((kind) => ({ service: `${road}-${kind}`, time, speed })),
  );
}

export const SLOW = "detect slow: speed@quay < 20 as speed require accuracy >= 90% prefer accuracy 1";
