import type { Page } from "@playwright/test";
import { alarmRows, alarmsOf, measure, registerFreezers, THAW } from "./freezers";
import { button, card, expect, open, test } from "./rig";
import type { Server } from "./server";

/** Clicks where the pointer is, whatever is there by now. */
async function press(page: Page, clickCount = 1): Promise<void> {
  await page.mouse.down({ clickCount });
  await page.mouse.up({ clickCount });
}

const acknowledged = async (server: Server) =>
  (await alarmsOf(server, "state=acknowledged")).map(({ key }) => key);

test.beforeEach(async ({ server }) => {
  await registerFreezers(server, 4);
  await server.post("requests", THAW);
  await measure(server, 0, 0, 1, 2);
});

for (const view of ["alarms", "requests/thaw"])
  test(`a click on ${view} acknowledges the alarm that it was aimed at`, async ({ page, server }) => {
    await open(page, view);
    const rows = alarmRows(page);
    await expect(rows).toHaveText([/f2/, /f1/, /f0/]);
    await button(rows.nth(1), "Acknowledge").hover();
    await measure(server, 0, 3);
    await expect(rows).toHaveText([/f2/, /f1/, /f0/, /f3/]);
    await measure(server, -20, 2);
    await expect(rows.first()).toContainText("Left this list");
    await press(page);
    await expect.poll(() => acknowledged(server)).toEqual(["f1"]);
    await page.mouse.move(0, 0);
    await expect(rows).toHaveText([/f3/, /f1.*Acknowledged/, /f0/]);
  });

test("a slow double click acknowledges one alarm, though that leaves the list", async ({ page, server }) => {
  await open(page, "alarms?state=raised");
  const rows = alarmRows(page);
  await button(rows.first(), "Acknowledge").click();
  await expect(card(page, "Alarms")).toContainText("2, newest first");
  await press(page, 2);
  await expect(rows).toHaveText([/f2.*Acknowledged/, /f1.*Raised/, /f0.*Raised/]);
  await button(rows.last(), "Acknowledge").click();
  await expect.poll(() => acknowledged(server)).toEqual(["f2", "f0"]);
});

test("a click is ignored if the whole list has moved under a resting pointer", async ({ page, server }) => {
  await open(page, "alarms");
  const rows = alarmRows(page);
  await button(rows.nth(1), "Acknowledge").hover();
  await rows.nth(1).evaluate((row) => {
    row.closest("section")?.style.setProperty("margin-top", `${row.getBoundingClientRect().height}px`);
  });
  await expect(rows.first().locator(".seen .button:hover")).toBeVisible();
  await press(page);
  await button(rows.last(), "Acknowledge").press("Enter");
  await expect(rows.last()).toContainText("Acknowledged");
  expect(await acknowledged(server)).toEqual(["f0"]);
});

test("the overview's list keeps its order under the pointer", async ({ page, server }) => {
  await open(page, "");
  const rows = card(page, "Needs attention").getByRole("listitem");
  await rows.getByRole("link").hover();
  await server.post("qos", { service: "probe-3", status: "down" });
  await expect(rows).toHaveText([/^Alarm/, /^Blind/, /^Down/]);
  await page.mouse.move(0, 0);
  await expect(rows).toHaveText([/^Blind/, /^Alarm/, /^Down/]);
});

test("a slow double click stops one escalation", async ({ page, server }) => {
  for (const at of [0, 1, 2]) await server.post("escalations", { stream: `probe-${at}`, strategy: "defer" });
  await open(page, "load");
  const rows = card(page, "Escalations").getByRole("listitem");
  await button(rows.first(), "Stop").click();
  await expect(rows).toHaveText([/^Ended/, /^Active/, /^Active/]);
  await press(page, 2);
  await button(rows.last(), "Pause").dblclick();
  await page.mouse.move(0, 0);
  await expect(rows).toHaveText([/^Active/, /^Paused/]);
});
