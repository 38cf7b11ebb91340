// What the server has not yet seen working is never green.

import type { Page } from "@playwright/test";
import { test as clusterTest } from "./cluster";
import { test } from "./outside";
import { button, card, expect, expectAccessible, open } from "./rig";
import { drive, registerTown, SLOW } from "./town";

function hasGreen(page: Page): Promise<boolean> {
  return page.locator(".map canvas").evaluate((canvas: HTMLCanvasElement) => {
    const pixels = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    for (let at = 0; at < pixels.length; at += 4) {
      const [red = 0, green = 0, blue = 0, alpha] = pixels.slice(at, at + 4);
      if (alpha === 255 && green > red + 40 && green > blue + 20) return true;
    }
    return false;
  });
}

test("a sensor is not up before its first reading, in the directory or on the map", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await open(page, "");
  await expect(page.getByText("0 of 4 services are up. 4 have sent no reading yet.")).toBeVisible();
  await open(page, "services?q=quay");
  const states = card(page, "Directory").locator(".state");
  await expect(states).toHaveText(["No readings yet", "No readings yet"]);
  await button(page, "No readings yet 2").click();
  const map = page.getByRole("application");
  await expect(async () => {
    await map.hover({ position: { x: 5, y: 5 } });
    await map.hover();
    await expect(page.locator(".readout .state")).toHaveText(["No readings yet", "No readings yet"], {
      timeout: 1000,
    });
  }).toPass();
  expect(await hasGreen(page)).toBe(false);

  await server.post("events", { service: "quay-loop", speed: 50 });
  await expect(states).toHaveText(["Up", "No readings yet"]);
  await expect(button(page, "Up 1 No readings yet 1")).toBeVisible();
  await map.click();
  await expect(page.getByRole("dialog").getByRole("listitem")).toHaveText([
    /quay-radar.*No readings yet/,
    /quay-loop.*Up/,
  ]);
  await button(page, "Close").click();
  expect(await hasGreen(page)).toBe(false);
  await page.setViewportSize({ width: 360, height: 700 });
  await expectAccessible(page);

  await drive(server, "quay", 50);
  await expect(button(page, "Up 2")).toBeVisible();
  await expect.poll(() => hasGreen(page)).toBe(true);
});

test("nor is it on its page, as a stand-in, in a plan or in the hierarchy", async ({ page, server }) => {
  await registerTown(server);
  await server.post("services", { id: "quay-watch", pattern: "speed@quay < 20" });
  await server.post("requests", SLOW);
  const mark = (id: string) => page.locator(".node li", { hasText: id }).first().getByRole("img");
  await open(page, "services/quay-radar");
  await expect(page.locator(".pill")).toHaveText("No readings yet");
  await expect(card(page, "Stand-ins")).toContainText(/quay-loop.*No readings yet/);
  await open(page, "hierarchy");
  await expect(mark("quay-watch")).toHaveAccessibleName("No readings yet");
  await open(page, "requests/slow");
  await expect(mark("quay-radar")).toHaveAccessibleName("No readings yet");

  await drive(server, "quay", 50);
  await expect(mark("quay-radar")).toHaveAccessibleName("Up");
  await open(page, "services/quay-radar");
  await expect(page.locator(".pill")).toHaveText("Up");
  await expect(card(page, "Stand-ins")).toContainText(/quay-loop.*Up/);
});

test("a subscription is not OK before its first delivery", async ({ page, server, receiver }) => {
  await registerTown(server);
  await server.post("requests", `${SLOW} clear`);
  const streams = { alarms: "alarms/*", matches: "requests/slow", readings: "services/quay-radar" };
  for (const [name, stream] of Object.entries(streams))
    await server.call("PUT", `subscriptions/${name}`, { stream, url: receiver.url });
  await drive(server, "bridge", 10);
  await open(page, "connections?tab=subscriptions");
  const list = card(page, "Subscriptions");
  await expect(list.locator(".state.neutral")).toHaveText(Array(3).fill("Nothing sent yet"));
  await drive(server, "quay", 10);
  await expect(list.locator(".state.good")).toHaveText(Array(3).fill("OK"));
  expect(receiver.calls).toHaveLength(3);
});

clusterTest(
  "a gateway tells a sensor that has sent from one that has not",
  async ({ page, server, join }) => {
    await join("north");
    await registerTown(server);
    await drive(server, "quay", 50);
    await open(page, "services");
    await expect(card(page, "Directory").locator(".state")).toHaveText([
      "No readings yet",
      "No readings yet",
      "Up",
      "Up",
    ]);
  },
);
