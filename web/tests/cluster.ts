import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { test as base } from "./rig";
import { Server } from "./server";
import { registerTown, SLOW } from "./town";

/** A real nats-server with JetStream, on a free port of loopback. */
class Nats {
  url = "";
  private process?: ChildProcess;
  private readonly folder = mkdtempSync(join(tmpdir(), "eventloom-nats-"));

  /** A second start takes the same port and data. */
  async start(): Promise<void> {
    const port = this.url ? new URL(this.url).port : "-1";
    const child = spawn("nats-server", ["-a", "127.0.0.1", "-p", port, "-js", "-sd", this.folder], {
      env: { PATH: `${process.env.PATH}${delimiter}/usr/sbin` },
    });
    this.process = child;
    this.url = await new Promise((found, failed) => {
      let said = "";
      child.stderr.on("data", (chunk: Buffer) => {
        said += chunk;
        const address = /client connections on (\S+).*Server is ready/s.exec(said)?.[1];
        if (address) found(`nats://${address}`);
      });
      child.on("error", (error) => failed(new Error(`${error.message}; install nats-server`)));
      child.on("exit", () => failed(new Error(`nats-server ended:\n${said}`)));
    });
  }

  async kill(): Promise<void> {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  async remove(): Promise<void> {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

function node(nats: Nats, name: string, role: string): Server {
  return new Server({ flags: ["--cluster", nats.url, "--node", name, "--role", role] });
}

type Fixtures = { nats: Nats; join: (worker: string) => Promise<Server> };

/** Its `server` is a gateway named `front`, and `join` starts a worker. */
export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
  nats: async ({}, provide) => {
    const nats = new Nats();
    await nats.start();
    await provide(nats);
    await nats.remove();
  },
  server: async ({ nats }, provide) => {
    const gateway = node(nats, "front", "gateway");
    await gateway.start();
    await provide(gateway);
    await gateway.remove();
  },
  join: async ({ nats }, provide) => {
    const workers: Server[] = [];
    await provide(async (name) => {
      const worker = node(nats, name, "worker");
      workers.push(worker);
      await worker.start();
      return worker;
    });
    await Promise.all(workers.map((worker) => worker.remove()));
  },
});

/** The town, and 40 generated lanes with an instance of `crawl` for each. */
export async function populate(server: Server): Promise<void> {
  await registerTown(server);
  const lane = (at: number) => ({
    id: `lane-${at}`,
    feature: `lane-${at}`,
    class: "Lane",
    observes: "speed",
  });
  await server.post("services", [...Array(40).keys()].map(lane));
  await server.post("requests", SLOW);
  await server.post("requests", "detect crawl for each $lane in Lane: speed@$lane < 5");
}
