import type { Locator, Page } from "@playwright/test";
import { button } from "./rig";
import type { Launch, Server } from "./server";

export const THAW = `detect thaw for each $freezer in Freezer: heat@$freezer > -10 °C as heat
  clear when heat@$freezer < -15 °C severity critical summary "{{ key }} is too warm"`;

/** Generated freezers `f0`, `f1` and so on, each with one probe. They have no period, so none falls silent. */
export async function registerFreezers(server: Server, count: number): Promise<void> {
  const freezer = (at: number) => ({
    id: `probe-${at}`,
    feature: `f${at}`,
    class: "Freezer",
    observes: { heat: { unit: "Cel" } },
  });
  await server.post("services", [...Array(count).keys()].map(freezer));
}

/** One after another, so that the last has the newest alarm. */
export async function measure(server: Server, heat: number, ...freezers: number[]): Promise<void> {
  for (const at of freezers) await server.post("events", { service: `probe-${at}`, heat });
}

export async function alarmsOf(server: Server, query: string): Promise<{ id: string; key: string }[]> {
  return ((await server.call("GET", `alarms?${query}`)) as { alarms: { id: string; key: string }[] }).alarms;
}

export function alarmRows(page: Page): Locator {
  return page.locator(".alarms > li");
}

const secret = (name: string) => `the-secret-of-the-${name}`;

/** An admin, and tokens given by their role and streams. */
export function withTokens(tokens: Record<string, [role: string, streams?: string]>): Launch {
  const variables = Object.entries({ admin: ["admin"], ...tokens }).flatMap(([name, [role, streams]]) => {
    const prefix = `EVENTLOOM_TOKENS_${name.toUpperCase()}`;
    const limit = streams ? [[`${prefix}_STREAMS`, streams]] : [];
    return [[`${prefix}_ROLE`, role], [`${prefix}_SECRET`, secret(name)], ...limit];
  });
  return { env: Object.fromEntries(variables) };
}

export async function signInAs(page: Page, name: string): Promise<void> {
  await page.goto("/");
  await page.getByLabel("Token").fill(secret(name));
  await button(page, "Sign in").click();
  await button(page, "Sign out").waitFor();
}
