import { readFileSync } from "node:fs";
import { alarmRows, alarmsOf, measure, registerFreezers, signInAs, THAW, withTokens } from "./freezers";
import { button, card, expect, expectAccessible, link, open, test } from "./rig";
import { LOOKS, wear } from "./tour";

const MILD = 'detect mild: heat@f0 > -12 °C clear after 1h severity minor summary "<b>door</b> ajar"';

test("alarms are filtered, searched, explained and downloaded", async ({ page, server }) => {
  await registerFreezers(server, 3);
  await server.post("requests", `${THAW}\n${MILD}`);
  await measure(server, -11, 0);
  await measure(server, -4, 1, 2);
  await measure(server, -20, 2);
  await open(page, "");
  await link(page, "Alarms").click();
  const rows = alarmRows(page);
  const [warm, ajar] = [/Critical.*f1 is too warm.*thaw · f1/, /Minor<b>door<\/b> ajar/];
  await expect(rows).toHaveText([warm, ajar]);
  await button(rows.first(), /^\d/).click();
  await expect(page.getByLabel("Evidence")).toContainText("heat@f1 was -4 °C, by probe-1");
  for (const look of [LOOKS.narrow, LOOKS.dark, LOOKS.light]) {
    await wear(page, look);
    await expect(page.locator("html")).toHaveAttribute("data-theme", look.colorScheme);
    await expectAccessible(page);
  }

  await page.getByLabel("Severity").selectOption("major");
  await expect(rows).toHaveText([warm]);
  await button(page, "All").click();
  await expect(rows).toHaveText([/f2 is too warm.*Cleared/, warm]);
  const saved = page.waitForEvent("download");
  await button(page, "Download CSV").click();
  const file = readFileSync(await (await saved).path(), "utf8");
  expect(file).toMatch(/f2 is too warm.*f1 is too warm/s);
  expect(file).not.toContain("ajar");

  await button(page, "Clear the filters").click();
  await page.getByRole("combobox", { name: "Request" }).selectOption("mild");
  await expect(rows).toHaveText([ajar]);
  await button(page, "Clear the filters").click();
  await page.getByLabel("Search alarms").fill("f2");
  await expect(rows).toHaveText([/f2 is too warm/]);
  await page.getByLabel("Raised before").fill("2020-01-01T00:00");
  await expect(page.getByText("No alarm passes these filters")).toBeVisible();
  await page.reload();
  await expect(page.getByLabel("Raised before")).toHaveValue("2020-01-01T00:00");
});

test("several alarms are acknowledged at once, by name, and none that came after the question", async ({
  page,
  server,
}) => {
  await registerFreezers(server, 31);
  await server.post("requests", THAW);
  await measure(server, 0, ...Array(30).keys());
  await open(page, "alarms");
  await page.getByLabel("Your name").fill("night-shift");
  await button(page, "Next page").click();
  await page.getByLabel("Select f0 is too warm").check();
  await page.getByLabel("Select f2 is too warm").check();
  await button(page, "Acknowledge 2 selected").click();
  await expect(alarmRows(page).last()).toContainText(/f0.*Acknowledgedby night-shift\d\d:\d\d/);
  expect((await alarmsOf(server, "state=acknowledged")).map(({ key }) => key)).toEqual(["f2", "f0"]);

  await button(page, "Acknowledge all…").click();
  const question = page.getByRole("dialog", { name: "Acknowledge 28 alarms?" });
  await expect(question).toContainText("28 of them are critical");
  await measure(server, 0, 30);
  await expect.poll(() => alarmsOf(server, "key=f30")).toHaveLength(1);
  await button(question, "Acknowledge").click();
  await expect(page.getByText("28 alarms acknowledged.")).toBeVisible();
  expect(await alarmsOf(server, "state=raised")).toMatchObject([{ key: "f30" }]);
});

test("a message's link opens its alarm, be it cleared or about health", async ({ page, server }) => {
  await registerFreezers(server, 2);
  await server.post("requests", THAW);
  await measure(server, 0, 0, 1);
  await measure(server, -20, 0);
  await expect.poll(() => alarmsOf(server, "state=cleared")).toHaveLength(1);
  const [cleared] = await alarmsOf(server, "state=cleared");
  await open(page, `alarms?alarm=${cleared?.id}`);
  await expect(alarmRows(page)).toHaveText([/f0 is too warm.*because its clearing pattern matched/]);
  await open(page, "alarms?alarm=nonsense");
  await expect(page.getByText("There is no such alarm")).toBeVisible();

  await server.post("qos", { service: "probe-0", status: "down" });
  await link(page, /^Health( \d+)?$/).click();
  await expect(link(page, "Blind request · thaw/f0")).toHaveAttribute("href", "#/requests/thaw?key=f0");
  await expect(link(page, "Failed sensor · probe-0")).toHaveAttribute("href", "#/services/probe-0");
  const [sensor] = await alarmsOf(server, "health=true&key=probe-0");
  await open(page, `alarms?health=true&alarm=${sensor?.id}`);
  await button(page, "Acknowledge").click();
  await expect(alarmRows(page)).toHaveText([/The sensor probe-0 is down.*acknowledged by local at/]);
});

test("a silence is added from an alarm and from scratch, and ended", async ({
  page,
  server,
  expectedErrors,
}) => {
  await registerFreezers(server, 2);
  await server.post("requests", THAW);
  await measure(server, 0, 0, 1);
  await open(page, "requests/thaw");
  await link(card(page, "Alarms"), "All its alarms").click();
  await expect(page.getByRole("combobox", { name: "Request" })).toHaveValue("thaw");
  const [rows, dialog] = [alarmRows(page), page.getByRole("dialog")];
  await button(rows.first(), /^\d/).click();
  await button(page, "Silence…").click();
  await dialog.getByLabel("Reason").fill("defrost");
  await expectAccessible(page);
  await button(dialog, "Silence").click();
  await expect(rows.filter({ hasText: "silenced" })).toHaveText([/f1 is too warm.*silenced until/]);

  await link(page, "Silences").click();
  await button(page, "Add a silence").click();
  await dialog.getByLabel("Alarms of").selectOption("thaw");
  await dialog.getByLabel("Only this instance").fill("f9");
  expectedErrors.push(/4\d\d.*silences/);
  await button(dialog, "Silence").click();
  await expect(dialog.getByRole("alert")).toContainText("Check the instance's name, or leave it empty.");
  await dialog.getByLabel("Only this instance").fill("");
  await dialog.getByLabel("Alarms of").selectOption("Failed sensor");
  await dialog.getByLabel("Start").fill("2090-01-01T08:00");
  await dialog.getByLabel("Length").selectOption("Until a time…");
  await dialog.getByLabel("End", { exact: true }).fill("2090-01-01T09:30");
  await button(dialog, "Silence").click();
  await expect(rows).toHaveText([
    /Failed sensor.*08:00:00 until .*09:30:00.*Scheduled/,
    /thaw · f1 defrost.*Active/,
  ]);
  await button(rows.first(), "End now").dblclick();
  await expect(rows).toHaveText([/Failed sensor.*Ended/, /thaw · f1.*Active/]);
});

test.describe("with tokens", () => {
  test.use({
    launch: withTokens({
      blind: ["viewer", "requests/*,services/*"],
      mild: ["operator", "alarms/mild"],
      guest: ["viewer"],
    }),
  });
  test.beforeEach(async ({ server }) => {
    await registerFreezers(server, 2);
    await server.post("requests", `${THAW}\n${MILD}`);
    await measure(server, 0, 1);
  });

  test("one that does not cover alarms is never told that there are none", async ({ page }) => {
    await signInAs(page, "blind");
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(
      "No fault shows in what your token covers",
    );
    await expect(card(page, "Needs attention")).toContainText("does not cover all alarms");
    await expect(page.locator(".verdict .good, .health.good")).toHaveCount(0);
    await expect(link(page, "Alarms")).toHaveCount(0);
    await open(page, "requests");
    await expect(page.getByRole("row", { name: /^thaw/ })).toContainText("alarms hidden");
    for (const view of ["requests/thaw", "alarms"]) {
      await open(page, view);
      await expect(page.getByText("Some may be active.")).toBeVisible();
    }
  });

  test("one that covers some is offered only those", async ({ page, server }) => {
    await signInAs(page, "mild");
    await expect(card(page, "What happened")).toContainText("does not cover notices");
    await expect(link(page, "New request")).toHaveCount(0);
    await link(page, "Alarms").click();
    await expect(page.getByText("There may be alarms that it cannot see.")).toBeVisible();
    await expect(link(page, /^Health/)).toHaveCount(0);
    await measure(server, -11, 0);
    await button(alarmRows(page), /^\d/).click();
    await button(page, "Silence…").click();
    await expect(page.getByLabel("Alarms of").locator("option")).toHaveText(["Choose…", "mild"]);
  });

  test("a viewer can change nothing", async ({ page }) => {
    await signInAs(page, "guest");
    await link(page, "Alarms").click();
    await button(alarmRows(page), /^\d/).click();
    await expect(page.getByLabel("Evidence")).toBeVisible();
    await expect(button(page, /^(Acknowledge( .*)?|Silence…)$/)).toHaveCount(0);
    await link(page, "Silences").click();
    await expect(page.getByText("Nothing is silenced")).toBeVisible();
    await expect(button(page, "Add a silence")).toHaveCount(0);
  });
});
