import { button, card, expect, link, open, test } from "./rig";
import { registerTown } from "./town";

test("Enter after a unit starts a line, and accepts no completion", async ({ page, server }) => {
  await server.post("services", { id: "probe", feature: "cellar", observes: ["heat", "wind"] });
  await open(page, "new");
  const editor = page.getByLabel("Request text");
  for (const amount of ["5 km/h", "-5 °C", "5°C", "2.5 W", "1e3 m/s", "3 rem"]) {
    await editor.fill("detect warm: heat@cellar > ");
    await page.keyboard.type(amount);
    // An offer would be open by now, and would take Enter.
    await page.waitForTimeout(500);
    await page.keyboard.press("Enter");
    await expect(editor.locator(".cm-line")).toHaveText([`detect warm: heat@cellar > ${amount}`, ""]);
  }
  await editor.fill("detect warm: heat@cellar > 5 ");
  await page.keyboard.type("requ");
  await expect(page.getByRole("option")).toHaveText(["require"]);
});

test("an alarm's clauses are completed and coloured", async ({ page }) => {
  await open(page, "new");
  const editor = page.getByLabel("Request text");
  const options = page.getByRole("option");
  const choose = (name: RegExp) => page.getByRole("option", { name }).click();
  await editor.fill("detect warm: heat@cellar > 5 as summary\n");
  await page.keyboard.type("sev");
  await choose(/^severity/);
  await expect(options).toHaveText(["critical", "info", "major", "minor", "warning"]);
  await choose(/^major/);
  await page.keyboard.type(" summ");
  await choose(/^summary/);
  await page.keyboard.type("{{ key }} is cle");
  await page.waitForTimeout(500);
  await expect(options, "nothing is offered within the template").toHaveCount(0);
  await page.keyboard.press("Tab");
  await page.keyboard.type(" remi");
  await choose(/^remind every/);
  await expect(editor).toContainText('severity major summary "{{ key }} is cle" remind every 30m');
  await expect(editor.locator(".code-keyword")).toHaveText([
    "detect",
    "as",
    "severity major",
    "summary",
    "remind",
    "every",
  ]);
  await expect(editor.locator(".code-value")).toHaveText(["5", '"{{ key }} is cle"', "30m"]);
});
