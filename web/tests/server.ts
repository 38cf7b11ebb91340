import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const BINARY = resolve(process.env.EVENTLOOM ?? join(import.meta.dirname, "../../target/debug/eventloom"));

export type Launch = { command?: "serve" | "demo"; env?: Record<string, string>; flags?: string[] };

/** The real binary, with the dashboard that is embedded in it, on a free port of loopback. */
export class Server {
  url = "";
  private process?: ChildProcess;
  private readonly folder = mkdtempSync(join(tmpdir(), "eventloom-web-"));

  constructor(private readonly launch: Launch) {}

  /** A second start takes the same port and data. */
  async start(): Promise<void> {
    const { command = "serve", env, flags = [] } = this.launch;
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const child = spawn(BINARY, [command, "--listen", listen, ...flags], {
      cwd: this.folder,
      env: { PATH: process.env.PATH, TMPDIR: this.folder, ...env },
    });
    this.process = child;
    this.url = await new Promise((found, failed) => {
      let said: string | undefined = "";
      const hear = (chunk: Buffer) => {
        if (said === undefined) return;
        said += chunk;
        const url = /(http:\/\/127\.0\.0\.1:\d+)\D/.exec(said)?.[1];
        if (!url) return;
        said = undefined;
        found(url);
      };
      child.stdout.on("data", hear);
      child.stderr.on("data", hear);
      child.on("error", (error) => failed(new Error(`${error.message}; build it, or name it in EVENTLOOM`)));
      child.on("exit", () => failed(new Error(`the server ended:\n${said}`)));
    });
  }

  async kill(): Promise<void> {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  async remove(): Promise<void> {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** Text is sent as it is, and anything else as JSON. */
  async call(method: string, path: string, body?: unknown): Promise<unknown> {
    const isText = typeof body === "string";
    const token = this.launch.env?.EVENTLOOM_TOKENS_ADMIN_SECRET;
    const headers = {
      "Content-Type": isText ? "text/plain" : "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
    };
    const response = await fetch(`${this.url}/api/v1/${path}`, {
      method,
      headers,
      body: isText ? body : JSON.stringify(body),
    });
    const reply = await response.text();
    if (!response.ok) throw new Error(`${method} ${path} gave ${response.status}: ${reply}`);
    return reply && JSON.parse(reply);
  }

  post(path: string, body: unknown): Promise<unknown> {
    return this.call("POST", path, body);
  }
}
