import type { Page } from "@playwright/test";
import { button, card, expect, expectAccessible, headline, open, test } from "./rig";
import type { Server } from "./server";
import { drive, registerTown } from "./town";

const slow = (limit: number) => `detect slow: speed@quay < ${limit}`;

test.beforeEach(async ({ server, expectedErrors }) => {
  expectedErrors.push(/status of (412|404).*\/requests/);
  await registerTown(server);
});

async function textOf(server: Server): Promise<string> {
  return ((await server.call("GET", "requests/slow")) as { text: string }).text.trim();
}

/** Makes another's change after the page has sent its save, and before the server has it. */
function interpose(page: Page, change: () => Promise<unknown>) {
  let isDone = false;
  return page.route(/\/api\/v1\/requests(\/slow)?$/, async (call) => {
    if (!isDone && call.request().method() !== "GET") {
      isDone = true;
      await change();
    }
    await call.fallback();
  });
}

test("a save does not overwrite a change that came first, even after a reload", async ({ page, server }) => {
  await server.post("requests", slow(20));
  await open(page, "edit/slow");
  const editor = page.getByLabel("Request text");
  await editor.fill(slow(15));
  await interpose(page, () => server.call("PUT", "requests/slow", slow(30)));
  await button(page, "Save the change").click();
  await expect(page.getByText("slow has been changed since you began")).toBeVisible();
  expect(await textOf(server)).toBe(slow(30));

  await expect(page).toHaveURL(/version=/);
  await page.reload();
  await expect(page.getByLabel("The running version")).toHaveText(slow(30));
  await expect(editor).toHaveText(slow(15));
  await expect(button(page, "Overwrite it with mine")).toBeEnabled();
  await expect(button(page, "Save the change")).toBeDisabled();
  await expectAccessible(page);
  await button(page, "Overwrite it with mine").click();
  await expect(card(page, "Definition")).toContainText(slow(15));
});

test("an editor learns of a change, and can go on from it", async ({ page, server }) => {
  await server.post("requests", slow(20));
  await open(page, "edit/slow");
  const editor = page.getByLabel("Request text");
  await editor.fill(slow(15));
  await server.call("PUT", "requests/slow", slow(30));
  await button(page, "Discard mine, and edit that").click();
  await expect(editor).toHaveText(slow(30));
  await editor.fill(slow(31));
  await button(page, "Save the change").click();
  await expect(card(page, "Definition")).toContainText(slow(31));
});

test("a save does not bring back a deleted request unasked", async ({ page, server }) => {
  await server.post("requests", slow(20));
  await open(page, "edit/slow");
  await page.getByLabel("Request text").fill(slow(15));
  await interpose(page, () => server.call("DELETE", "requests/slow"));
  await button(page, "Save the change").click();
  await expect(page.getByText("slow has been deleted since you began")).toBeVisible();
  expect(await server.call("GET", "requests")).toEqual({ requests: [] });
  await expect(page).toHaveURL(/version=/);
  await page.reload();
  await button(page, "Start it again").click();
  await expect(card(page, "Definition")).toContainText(slow(15));
});

test("a new request does not replace one of its name unasked", async ({ page, server }) => {
  await open(page, `new?${new URLSearchParams({ text: slow(15) })}`);
  await interpose(page, () => server.post("requests", slow(30)));
  await button(page, "Start the request").click();
  await expect(page.getByLabel("The running version")).toHaveText(slow(30));
  await expect(page.getByLabel("Request text")).toHaveText(slow(15));
  await button(page, "Replace it with mine").click();
  await expect(card(page, "Definition")).toContainText(slow(15));
});

test("dropping `clear` is saved only once its loss is accepted", async ({ page, server }) => {
  await server.post("requests", `${slow(20)} clear`);
  await drive(server, "quay", 5);
  await open(page, "edit/slow");
  const [editor, save] = [page.getByLabel("Request text"), button(page, "Save the change")];
  await editor.fill(`${slow(19)}\n  CLEAR after 5m`);
  await expect(save).toBeEnabled();
  await editor.fill(`${slow(20)} as clear # clear`);
  await expect(page.getByText("Saving clears its 1 active alarm.")).toBeVisible();
  await expect(page.getByText("It is checked as you type.")).toBeVisible();
  await expect(save).toBeDisabled();
  await expectAccessible(page);
  await page.getByLabel("Save it without alarms").check();
  await save.click();
  await expect(card(page, "Definition")).toContainText("as clear");
});

test("a text whose second request reads the first is replayed and started", async ({ page, server }) => {
  await drive(server, "quay", 5);
  const text = `${slow(20)} as speed\n\ndetect crawl: speed@stream(slow) < 10`;
  await open(page, `new?${new URLSearchParams({ text })}`);
  await expect(card(page, "Plan for crawl")).toContainText("Meets its bounds");
  await expect(card(page, "What would have fired")).toContainText("crawl: 1 match");
  await button(page, "Start the request").click();
  await expect(headline(page)).toHaveText("Requests");
  expect(await server.call("GET", "requests")).toMatchObject({
    requests: [{ name: "crawl" }, { name: "slow" }],
  });
});
