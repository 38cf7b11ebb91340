import { test as base, expect, type Locator, type Page } from "@playwright/test";
import axe from "axe-core";
import { serveFrom } from "./dist";
import { type Launch, Server } from "./server";

export { expect };

type Fixtures = {
  launch: Launch;
  server: Server;
  /** Chromium logs every call that fails. A test that makes one fail lists it here. */
  expectedErrors: RegExp[];
};

/** Every test fails on a console error, an uncaught exception, a dialog, or a request to another host. */
export const test = base.extend<Fixtures>({
  launch: [{}, { option: true }],
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
  expectedErrors: ({}, provide) => provide([]),
  server: async ({ launch }, provide) => {
    const server = new Server(launch);
    await server.start();
    await provide(server);
    await server.remove();
  },
  baseURL: ({ server }, provide) => provide(server.url),
  page: async ({ page, server, expectedErrors }, provide) => {
    const faults: string[] = [];
    page.on(
      "console",
      (message) => message.type() === "error" && faults.push(`${message.text()} ${message.location().url}`),
    );
    page.on("pageerror", (error) => faults.push(`uncaught: ${error.stack}`));
    page.on("dialog", (dialog) => faults.push(`a script opened a dialog: ${dialog.message()}`));
    page.on("request", (request) => {
      const url = request.url();
      if (!url.startsWith(`${server.url}/`) && !url.startsWith("data:"))
        faults.push(`a request went to ${url}`);
    });
    if (process.env.DIST) await serveFrom(process.env.DIST, page, server.url);
    await provide(page);
    expect(faults.filter((fault) => !expectedErrors.some((pattern) => pattern.test(fault)))).toEqual([]);
  },
});

export function card(page: Page, name: string | RegExp): Locator {
  return page.getByRole("region", { name, exact: true });
}

export function button(within: Page | Locator, name: string | RegExp): Locator {
  return within.getByRole("button", { name, exact: true });
}

export function link(within: Page | Locator, name: string | RegExp): Locator {
  return within.getByRole("link", { name, exact: true });
}

export function headline(page: Page): Locator {
  return page.getByRole("heading", { level: 1 });
}

/** Goes to a view, and waits until all its parts have their data. */
export async function open(page: Page, address: string): Promise<void> {
  await page.goto("about:blank");
  await page.goto(`/#/${address}`);
  await expect(headline(page)).toBeVisible();
  await expect(page.locator(".loading")).toHaveCount(0);
}

/** No finding of axe's above minor, and nothing that sticks out of the screen. */
export async function expectAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>(
    `axe.run({ resultTypes: ["violations"], preload: false })`,
  );
  const findings = violations
    .filter(({ impact }) => impact !== "minor")
    .map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`);
  expect.soft(findings, page.url()).toEqual([]);
  const overhang = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  expect.soft(overhang, `${page.url()} scrolls sideways`).toBeLessThanOrEqual(0);
}
