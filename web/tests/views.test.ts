import { button, card, expect, expectAccessible, headline, link, open, test } from "./rig";
import { DEMO_VIEWS, EMPTY_VIEWS, LOOKS, wear } from "./tour";

test.describe("the demo", () => {
  test.use({ launch: { command: "demo" } });

  test("every view is accessible: light, dark and narrow", async ({ page }) => {
    test.slow();
    for (const [, address, ready] of DEMO_VIEWS) {
      await open(page, address);
      await page.locator(ready).first().waitFor();
      for (const look of Object.values(LOOKS)) {
        await wear(page, look);
        await expect(page.locator("html")).toHaveAttribute("data-theme", look.colorScheme);
        await expectAccessible(page);
      }
      await wear(page, LOOKS.light);
    }
  });

  test("its controls degrade and revive a sensor, and start a burst", async ({ page, server }) => {
    // This keeps the city's own faults away from it.
    await server.post("demo", { action: "revive", service: "quarry-road-loop" });
    await open(page, "services/quarry-road-loop");
    const accuracy = card(page, "Quality").getByRole("row", { name: /^Accuracy/ });
    await button(page, "Kill quarry-road-loop").click();
    await expect(page.locator(".pill")).toHaveText("Down");
    await link(page, "Overview").click();
    await expect(headline(page)).toHaveText(/requests? (is|are) blind/);
    await expect(card(page, "Needs attention").getByRole("listitem").first()).toContainText("Blind");
    await page.goBack();
    await button(page, "Revive quarry-road-loop").click();
    await expect(page.locator(".pill")).toHaveText("Up");
    await button(page, "Degrade quarry-road-loop").click();
    await expect(accuracy).toContainText("Reported");
    await expect(accuracy).not.toContainText("98%");

    await link(page, "Load").click();
    await button(page, "Start a burst").click();
    await expect(button(page, "A burst is running")).toBeVisible();
    await expect(card(page, "Escalations")).toContainText("Started by the controller");
  });
});

test("an empty server says what to do, and has no demo controls", async ({ page }) => {
  for (const [, address, text] of EMPTY_VIEWS) {
    await open(page, address);
    await expect(page.getByText(text)).toBeVisible();
    await expect(card(page, "Demo controls")).toHaveCount(0);
    await expect(link(page, "Cluster")).toHaveCount(0);
    await expectAccessible(page);
  }
});

test("a chosen theme outlasts a reload, and the licences are served", async ({ page }) => {
  await open(page, "");
  await button(page, "Use the dark theme").click();
  await page.reload();
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");
  const licences = await page.request.get((await link(page, "Licences").getAttribute("href")) ?? "");
  expect(await licences.text()).toMatch(/@codemirror\/view.*SIL OPEN FONT LICENSE.*leaflet.*preact.*uplot/s);
});
