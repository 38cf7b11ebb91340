// What a server connects to: a real MQTT broker and a webhook's receiver, both on loopback.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { test as base } from "./rig";

export const LOGIN = { username: "plant", password: "a-password-for-tests" };

type Broker = { url: string; publish: (topic: string, message: unknown) => void };
/** It answers with `status`, and keeps the calls that it has accepted. */
type Receiver = { url: string; status: number; calls: { body: string; headers: Record<string, unknown> }[] };

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

export const test = base.extend<{ broker: Broker; receiver: Receiver }>({
  launch: { flags: ["--allow-host", "127.0.0.1"] },
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
  broker: async ({}, provide) => {
    const probe = createServer();
    const port = await listen(probe);
    await once(probe.close(), "close");
    const folder = mkdtempSync(join(tmpdir(), "eventloom-mosquitto-"));
    const [config, passwords] = [join(folder, "mosquitto.conf"), join(folder, "passwords")];
    writeFileSync(config, `listener ${port} 127.0.0.1\npassword_file ${passwords}\n`);
    execFileSync("mosquitto_passwd", ["-c", "-b", passwords, LOGIN.username, LOGIN.password]);
    // Started by root, Mosquitto reads them as another user.
    chmodSync(folder, 0o755);
    chmodSync(passwords, 0o644);
    const child = spawn("mosquitto", ["-c", config], {
      env: { PATH: `${process.env.PATH}${delimiter}/usr/sbin` },
    });
    await new Promise((running, failed) => {
      let said = "";
      child.stderr.on("data", (chunk) => {
        said += chunk;
        if (said.includes(" running")) running(undefined);
      });
      child.on("error", (error) => failed(new Error(`${error.message}; install Mosquitto`)));
      child.on("exit", () => failed(new Error(`Mosquitto ended:\n${said}`)));
    });
    const client = [
      "-h",
      "127.0.0.1",
      "-p",
      String(port),
      "-u",
      LOGIN.username,
      "-P",
      LOGIN.password,
      "-q",
      "1",
    ];
    await provide({
      url: `mqtt://127.0.0.1:${port}`,
      publish: (topic, message) =>
        execFileSync("mosquitto_pub", [...client, "-t", topic, "-m", JSON.stringify(message)]),
    });
    if (child.kill("SIGKILL")) await once(child, "exit");
    rmSync(folder, { recursive: true, force: true });
  },
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
  receiver: async ({}, provide) => {
    const server = createServer(async (request, response) => {
      const body = await text(request);
      if (receiver.status === 200) receiver.calls.push({ body, headers: request.headers });
      response.writeHead(receiver.status).end();
    });
    const receiver: Receiver = {
      url: `http://127.0.0.1:${await listen(server)}/hook`,
      status: 200,
      calls: [],
    };
    await provide(receiver);
    server.close().closeAllConnections();
  },
});
