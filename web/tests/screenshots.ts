// Not a test: it writes a picture of every view and state to test-results/screenshots, to be looked at.

import type { Page } from "@playwright/test";
import { test as clusterTest, populate } from "./cluster";
import { button, card, expect, open, test } from "./rig";
import { DEMO_VIEWS, EMPTY_VIEWS, LOOKS, wear } from "./tour";

async function shoot(page: Page, name: string): Promise<void> {
  // A map or a chart is painted a frame after its data come.
  await page.evaluate(() => scrollTo(0, 0));
  await page.waitForTimeout(400);
  await page.screenshot({ path: `test-results/screenshots/${name}.png`, fullPage: true });
}

test.describe("the demo", () => {
  test.use({ launch: { command: "demo" } });

  for (const [name, look] of Object.entries(LOOKS)) {
    test(name, async ({ page, server }) => {
      await server.post("demo", { action: "degrade", service: "bridge-radar" });
      await server.post("demo", { action: "kill", service: "harbour-radar" });
      await server.post("demo", { action: "burst" });
      await server.post("events", [
        { service: "ghost", speed: 3 },
        { service: "quarry-road-loop", time: "soon", speed: 50 },
      ]);
      await wear(page, look);
      await open(page, "services/harbour-radar");
      await expect(page.locator(".pill")).toHaveText("Down");
      for (const [view, address, ready] of DEMO_VIEWS) {
        await open(page, address);
        await page.locator(ready).first().waitFor();
        await shoot(page, `${view}-${name}`);
      }
    });
  }

  test("for the README", async ({ page }) => {
    await page.setViewportSize({ width: 1440, height: 890 });
    await open(page, "requests/crossing-jam");
    await page.locator(".node").first().waitFor();
    await page.waitForTimeout(400);
    await page.screenshot({ path: "test-results/screenshots/readme.png" });
  });

  test("details", async ({ page, server, expectedErrors }) => {
    await open(page, "requests/gridlock");
    await button(card(page, "Changes of plan"), /^Plan/).first().click();
    await button(card(page, "Matches"), /^\d/).first().click();
    await shoot(page, "request-opened");
    await open(page, "new");
    await page.getByLabel("Request text").pressSequentially("detect slow:\nspeed@ri");
    await expect(page.getByRole("option").first()).toBeVisible();
    await expect(card(page, /^No plan/)).toBeVisible();
    await shoot(page, "new-request-completion");
    await page.getByLabel("Request text").fill("detect slow:\n  speed@bridge < 20\n  require acuracy >= 90%");
    await expect(page.locator(".cm-lintRange-error")).toBeVisible();
    await shoot(page, "new-request-error");
    await open(page, "import");
    const buffer = Buffer.from(
      "id,place,property,lat,lon,accuracy\nweir-2,weir,level,55.49,3.48,0.97\nlock-1,lock,level,55.51,3.52,0.9\n",
    );
    await page.getByLabel("CSV file").setInputFiles({ name: "gauges.csv", mimeType: "text/csv", buffer });
    await button(page, "Dry run").click();
    await expect(button(page, /^Import/)).toBeVisible();
    await shoot(page, "import-dry-run");
    await open(page, "connections?tab=subscriptions");
    await button(page, "Add a subscription").click();
    await shoot(page, "subscription-form");
    await open(page, "services/bridge-radar");
    await button(page, "Edit").click();
    await page.getByRole("dialog").getByLabel("Period").waitFor();
    await shoot(page, "service-form");
    await open(page, "hierarchy?focus=request/gridlock");
    await shoot(page, "hierarchy-focus");
    await open(page, "load");
    await button(page, "Start one").click();
    await shoot(page, "load-dialog");
    await open(page, "");
    expectedErrors.push(/net::ERR_/);
    await server.kill();
    await expect(page.getByRole("alert")).toBeVisible();
    await shoot(page, "disconnected");
  });
});

test("empty", async ({ page }) => {
  for (const [view, address, text] of EMPTY_VIEWS) {
    await open(page, address);
    await page.getByText(text).waitFor();
    await shoot(page, `empty-${view}`);
  }
});

test.describe("with a token", () => {
  test.use({
    launch: {
      env: { EVENTLOOM_TOKENS_ADMIN_ROLE: "admin", EVENTLOOM_TOKENS_ADMIN_SECRET: "a-secret-for-pictures" },
    },
  });

  test("signed out", async ({ page }) => {
    await open(page, "");
    await shoot(page, "signed-out");
  });
});

clusterTest("a cluster", async ({ page, server, join }) => {
  const [north, south] = [await join("north"), await join("south")];
  await populate(server);
  const shootAll = async (name: string) => {
    for (const [shade, look] of Object.entries(LOOKS)) {
      await wear(page, look);
      await shoot(page, `${name}-${shade}`);
    }
  };
  await open(page, "cluster");
  await expect(card(page, "Requests")).toContainText(/north.*south/);
  await shootAll("cluster");
  await open(page, "requests/crawl");
  await shootAll("cluster-request");
  await Promise.all([north.kill(), south.kill()]);
  await open(page, "cluster");
  await expect(page.getByText("32 partitions have no worker")).toBeVisible();
  await shootAll("cluster-dead");
  await open(page, "");
  await shootAll("cluster-overview");
});
