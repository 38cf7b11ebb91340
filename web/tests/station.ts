import type { Server } from "./server";

/** What a sensor sends at a step, given the true value. Undefined is a lost reading. */
export type Sense = (truth: number, step: number) => number | string | undefined;

export const exact: Sense = (truth) => truth;

const STEP_MS = 60_000;

/** Generated thermometers in one yard, with a reading a minute. They declare no period, so none falls silent. */
export class Station {
  private step = 0;
  private readonly start: number;

  /** The last of so many steps is a moment ago. */
  constructor(
    private readonly server: Server,
    steps: number,
  ) {
    this.start = Date.now() - steps * STEP_MS;
  }

  register(id: string, property: object = {}, service: object = {}): Promise<unknown> {
    const observes = { temperature: { unit: "Cel", ...property } };
    return this.server.post("services", { id, feature: "yard", observes, ...service });
  }

  async record(steps: number, sensors: Record<string, Sense>): Promise<void> {
    const rows = Array.from({ length: steps }, () => this.step++).flatMap((step) => {
      const time = new Date(this.start + step * STEP_MS);
      const truth = Math.round(200 + 80 * Math.sin(step / 6)) / 10;
      return Object.entries(sensors).map(([service, sense]) => ({
        service,
        time,
        temperature: sense(truth, step),
      }));
    });
    await this.server.post(
      "events",
      rows.filter(({ temperature }) => temperature !== undefined),
    );
  }
}
