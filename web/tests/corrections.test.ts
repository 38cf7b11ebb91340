import { button, card, expect, expectAccessible, link, open, test } from "./rig";
import type { Server } from "./server";

const GAUGE = { id: "gauge", feature: "quay", observes: { level: { unit: "m" } } };

/** Posts a level for each of the given seconds of a minute that is well past. */
function reporter(server: Server): (levels: Record<number, number>) => Promise<unknown> {
  const start = Math.floor(Date.now() / 60_000) * 60_000 - 120_000;
  return (levels) =>
    server.post(
      "events",
      Object.entries(levels).map(([second, level]) => ({
        service: "gauge",
        time: new Date(start + Number(second) * 1000).toISOString(),
        level,
      })),
    );
}

test("a late reading corrects a match in its place, and another withdraws it and its alarm", async ({
  page,
  server,
}) => {
  await server.post("services", GAUGE);
  await server.post("requests", "detect high: avg(level@quay over 10s) > 5 as mean clear after 1h");
  const report = reporter(server);
  await report({ 10: 8 });
  await open(page, "requests/high");
  const matches = card(page, "Matches");
  const rows = matches.locator("tbody tr");
  await expect(rows).toHaveText([/mean 8/]);
  await expect(matches).toContainText(/Evaluated up to .*, held back by the usual delay of gauge\./);

  await report({ 8: 5 });
  await expect(rows).toHaveText([/mean 6\.5\sm corrected/]);
  await expect(page.getByText("1 match, with 1 correction since.")).toBeVisible();
  await expectAccessible(page);

  await report({ 6: -1 });
  await expect(rows).toHaveText([/withdrawn/]);
  await expect(rows).not.toContainText(["mean"]);
  await button(matches, /^\d/).click();
  await expect(matches).toContainText("This match no longer holds");

  const alarms = card(page, "Alarms");
  await expect(alarms).toContainText("No alarm is active");
  await button(alarms, "Cleared").click();
  await button(alarms, /^\d/).click();
  await expect(alarms).toContainText("because late readings withdrew all its matches");
  await expect(alarms.locator(".details")).not.toContainText("mean");
  await expectAccessible(page);
});

test("a clock that is off is told in the overview, and measured on the service's page", async ({
  page,
  server,
}) => {
  await server.post("services", GAUGE);
  await open(page, "");
  const notice = card(page, "What happened").getByRole("listitem").filter({ hasText: "Clock of gauge" });
  await expect(async () => {
    await server.post("events", { service: "gauge", time: new Date(Date.now() - 30_000), level: 1 });
    await expect(notice).toContainText(/is 30\.\d s behind/, { timeout: 250 });
  }).toPass({ intervals: [0], timeout: 45_000 });
  await link(notice, "gauge").click();
  await expect(card(page, "Timing")).toContainText(/Measured delay3[\d.]+ sClock offset3[\d.]+ s behind/);
  await expectAccessible(page);
});
