import { readFileSync } from "node:fs";
import type { Locator, Page } from "@playwright/test";
import { button, card, expect, expectAccessible, link, open, test } from "./rig";
import type { Server } from "./server";

const MINUTE = 60_000;
const START = Date.parse("2026-03-02T08:00:00Z");
const at = (minute: number) => new Date(START + minute * MINUTE).toISOString();
const during = (from: number, to: number) => new URLSearchParams({ from: at(from), to: at(to) });

test.use({ timezoneId: "Europe/Berlin" });

function register(server: Server, id: string, feature: string) {
  return server.post("services", { id, feature, observes: { level: { unit: "m" } } });
}

/** Generated levels, one a minute. */
function send(server: Server, service: string, levels: number[], firstMinute = 0) {
  const rows = levels.map((level, minute) => ({ service, time: at(firstMinute + minute), level }));
  return server.post("events", rows);
}

const rising = (count: number) => [...Array(count).keys()];

async function download(page: Page, within: Locator): Promise<string[]> {
  const saved = page.waitForEvent("download");
  await button(within, "Download CSV").click();
  return readFileSync(await (await saved).path(), "utf8")
    .trim()
    .split(/\r?\n/);
}

async function found(server: Server, name: string, count: number): Promise<void> {
  await expect.poll(() => server.call("GET", `requests/${name}`)).toMatchObject({ matches: count });
}

test.describe("with a token", () => {
  const secret = "generated-secret-for-this-test-0123456789";
  test.use({
    launch: { env: { EVENTLOOM_TOKENS_ADMIN_SECRET: secret, EVENTLOOM_TOKENS_ADMIN_ROLE: "admin" } },
  });

  test("a period's matches and readings are paged, kept in the address and downloaded", async ({
    page,
    server,
    expectedErrors,
  }) => {
    expectedErrors.push(/401/);
    await register(server, "gauge", "quay");
    await server.post("requests", "detect high: level@quay >= 10 as level");
    await send(server, "gauge", rising(70));
    await found(server, "high", 60);
    await page.goto("/#/requests/high");
    await page.getByLabel(/token/i).fill(secret);
    await page.keyboard.press("Enter");
    await link(page, "History").click();
    const matches = card(page, "Matches");
    await expect(matches).toContainText("No match in this period");

    await button(page, "Custom").click();
    await page.getByLabel("From", { exact: true }).fill("2026-03-02T09:00");
    await page.getByLabel("To", { exact: true }).fill("2026-03-02T08:00");
    await button(page, "Show").click();
    await expect(page.getByRole("alert")).toHaveText("From must be before To.");
    await page.getByLabel("To", { exact: true }).fill("2026-03-02T10:00");
    await button(page, "Show").click();
    await expect(matches).toContainText("1 to 25 of 50");
    await button(matches, "Next page").click();
    await page.reload();
    const levels = (from: number, count: number) => rising(count).map((step) => `level ${from + step} m`);
    await expect(matches.locator(".value")).toHaveText(levels(35, 25));
    await expect(button(matches, "Next page")).toBeDisabled();
    expect(await download(page, matches)).toHaveLength(51);
    await expectAccessible(page);

    await page.goto(`/#/services/gauge?${during(5, 35)}`);
    const readings = card(page, "Readings");
    await expect(readings).toContainText("30 readings");
    await button(readings, "Table").click();
    await button(readings, "Next page").click();
    await expect(readings.locator(".value")).toHaveText(levels(30, 5));
    const rows = await download(page, readings);
    expect([rows.length, rows[1]]).toEqual([31, expect.stringContaining("08:05:00")]);
    await expectAccessible(page);
    await button(readings, "Live").click();
    await expect(readings.locator(".value").first()).toHaveText("level 69 m");

    await link(page, "Report").click();
    expect((await download(page, card(page, "Sensors"))).join()).toMatch(/gauge.*high/);
  });
});

test("an instance's pages are full, however many matches the others have", async ({ page, server }) => {
  await register(server, "busy", "bridge");
  await register(server, "gauge", "quay");
  await server.post("requests", "detect any-level for each $place: level@$place as level");
  await send(server, "busy", rising(400));
  await send(server, "gauge", rising(30), 400);
  await found(server, "any-level", 430);
  await open(page, `requests/any-level?tab=history&key=quay&${during(0, 500)}`);
  const matches = card(page, "Matches");
  await expect(matches.locator("tbody tr")).toHaveCount(25);
  await button(matches, "Next page").click();
  await expect(matches.locator(".value")).toHaveText([25, 26, 27, 28, 29].map((level) => `level ${level} m`));
  await button(matches, "All").click();
  await expect(matches).toContainText("1 to 25 of 430");
});

test("a signal is charted against its threshold, and a drag narrows the period", async ({ page, server }) => {
  await register(server, "gauge", "quay");
  await server.post("requests", "detect high: level@quay > 50 as level");
  // One spike among many more readings than the chart has pixels.
  await send(
    server,
    "gauge",
    rising(5000).map((minute) => (minute === 2500 ? 90 : minute % 7)),
  );
  await found(server, "high", 1);
  const thinned = page.waitForResponse(/gauge\/readings.*points=/);
  await open(page, `requests/high?tab=history&${during(0, 5000)}`);
  expect((await (await thinned).json()).readings.length).toBeLessThan(2000);
  const signals = card(page, "Signals");
  await expect(signals.getByRole("listitem")).toHaveText(["gauge", "level@quay > 50 m", "Match"]);

  // The match is marked above the middle of the plot, and nowhere else.
  const marked = () =>
    signals.locator("canvas").evaluate((canvas: HTMLCanvasElement) => {
      const plot = canvas.parentElement?.querySelector(".u-over") as HTMLElement;
      const row = canvas
        .getContext("2d")
        ?.getImageData(plot.offsetLeft, plot.offsetTop - 6, plot.clientWidth, 1);
      const inked = [...Array(plot.clientWidth).keys()].filter((x) => row?.data[x * 4 + 3]);
      return [...new Set(inked.map((x) => Math.round((x / plot.clientWidth) * 10)))];
    });
  await expect.poll(marked).toEqual([5]);

  const box = await signals.locator(".u-over").boundingBox();
  if (!box) throw new Error("the chart is not shown");
  await page.mouse.move(box.x + box.width * 0.4, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * 0.9, box.y + 50, { steps: 4 });
  await page.mouse.up();
  await expect.poll(marked).toEqual([2]);
  await expect(page.getByLabel("From", { exact: true })).toHaveValue(/^2026-03-03T18/);
});

test("the replay draws the thresholds that belong on a signal's axis", async ({ page, server }) => {
  await register(server, "gauge", "quay");
  await register(server, "staff", "bridge");
  await server.post("services", {
    id: "probe",
    feature: "quay",
    observes: { heat: { unit: "°C", field: "t" } },
  });
  await send(server, "gauge", rising(30));
  await send(server, "staff", rising(30));
  await server.post("events", { service: "probe", time: at(0), t: 30 });
  await open(page, "new");
  const replay = card(page, "What would have fired");
  const legend = replay.locator(".legend li");
  for (const [pattern, drawn] of [
    ["20 < level@quay", ["gauge", "level@quay > 20 m", "Match"]],
    ["level@quay > 99 for 2m", ["gauge", "level@quay > 99 m"]],
    ["avg(level@quay over 5m) < -1", ["gauge", "avg(level@quay over 5m) < -1 m"]],
    ["sum(level@quay over 5m) > 500", ["gauge"]],
    ["level@quay - level@bridge > 3", ["gauge", "staff"]],
    ["heat@quay > 80 °F", ["probe", "heat@quay > 80 °F", "Match"]],
    ["level@quay > 9000 cm", ["gauge"]],
  ] as const) {
    await page.getByLabel("Request text").fill(`detect tuned: ${pattern}`);
    await expect(legend).toHaveText([...drawn]);
    if (pattern.includes("°F")) {
      await replay.locator(".u-over").hover();
      await expect(replay.locator(".readout")).toContainText("probe 86 °F");
    }
  }
  await expect(replay).toContainText("Not drawn, as the chart is in m: level@quay > 9000 cm.");
  await expectAccessible(page);
});

test("the history shows what late readings have corrected and withdrawn", async ({ page, server }) => {
  await register(server, "gauge", "quay");
  await server.post("requests", "detect high: avg(level@quay over 10s) > 5 as mean");
  const start = Date.now() - 2 * MINUTE;
  const report = (second: number, level: number) =>
    server.post("events", { service: "gauge", time: new Date(start + second * 1000), level });
  await report(10, 8);
  await report(40, 8);
  await found(server, "high", 2);
  await report(8, 5);
  await report(38, -1);
  await expect.poll(() => server.call("GET", "requests/high")).toMatchObject({ corrections: 2 });
  await open(page, "requests/high?tab=history");
  const rows = card(page, "Matches").locator("tbody tr");
  await expect(rows).toHaveText([/mean 6\.5\sm corrected/]);
  await expect(card(page, "Signals").getByRole("listitem")).toContainText([
    "Match",
    "Corrected",
    "Withdrawn",
  ]);
  await button(page, "Corrected or withdrawn (2)").click();
  await expect(rows).toHaveText([/corrected/, /withdrawn/]);
  await expectAccessible(page);
});

test("the report puts the worst first, and calls nothing unknown complete", async ({ page, server }) => {
  const sensor = (id: string, period?: string) => ({ id, feature: id, observes: "level", period });
  const spares = rising(30).map((number) => sensor(`spare-${number}`));
  await server.post("services", [sensor("gauge-steady", "1m"), sensor("gauge-patchy", "1m"), ...spares]);
  await server.post("requests", "detect high: level@spare-0 > 5");
  await send(server, "gauge-steady", rising(100));
  await send(server, "gauge-patchy", rising(50));
  await open(page, `report?${during(0, 100)}`);
  const sensors = card(page, "Sensors");
  await expect(sensors).toContainText("1 to 25 of 32");
  await expect(sensors.locator("tbody tr").first()).toContainText("spare-0no readingsunknown");
  await button(sensors, "Next page").click();
  await expect(sensors.locator("tbody tr")).toHaveCount(7);
  await page.getByLabel("Search by name").fill("gauge");
  await expect(sensors.locator("tbody tr")).toHaveText([/patchy5\d%50%5050/, /steady100%100%100/]);
  expect(await download(page, sensors)).toHaveLength(3);
  await expectAccessible(page);

  await page.getByLabel("Search by name").fill("");
  await button(page, "Requests (1)").click();
  await expect(card(page, "Requests")).toContainText("highdid not run");
  await button(page, "1 h").click();
  await expect(card(page, "Requests")).toContainText("high100%");
});

test("a request that reuses another is charted from that one's sensors", async ({ page, server }) => {
  const places = ["bridge", "lock", "quay"];
  for (const place of places) await register(server, `${place}-gauge`, place);
  await server.post("requests", "detect both: all(level@bridge > 1, level@lock > 2) within 1m");
  await server.post(
    "requests",
    "detect flood: all(level@bridge > 1, level@lock > 2, level@quay > 3) within 1m",
  );
  expect(await server.call("GET", "requests/flood")).toMatchObject({
    members: expect.arrayContaining(["request/both"]),
  });
  for (const place of places) await send(server, `${place}-gauge`, [0, 0]);
  await open(page, `requests/flood?tab=history&${during(0, 5)}`);
  await expect(card(page, "Signals").getByRole("listitem")).toHaveText(
    places.flatMap((place, index) => [`${place}-gauge`, `level@${place} > ${index + 1} m`]),
  );
});
