import { button, card, expect, expectAccessible, link, open, test } from "./rig";
import { drive, registerTown, SLOW } from "./town";

test("an escalation is started, paused, resumed, replaced and stopped, and every event is accounted for", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await server.post("requests", SLOW);
  await open(page, "load");
  const escalations = card(page, "Escalations");
  const dialog = page.getByRole("dialog");
  const fate = (name: string) =>
    card(page, "Where each event went").getByRole("listitem").filter({ hasText: name }).locator("strong");

  await button(page, "Start one").click();
  await button(dialog, "A service's stream").click();
  await dialog.getByLabel("Service", { exact: true }).fill("quay-radar");
  await dialog.getByLabel(/Readings replayed/).fill("0");
  await expectAccessible(page);
  await button(dialog, "Start").click();
  await expect(escalations).toContainText(/Active.*Defer to disk.*quay-radar.*an operator/);
  await drive(server, "quay", 10);
  await expect(fate("Deferred")).toHaveText("1");

  await link(page, "Overview").click();
  await link(card(page, "Needs attention"), "Load").click();
  await button(escalations, "Pause").click();
  await expect(escalations).toContainText("Paused");
  await button(escalations, "Resume").click();
  await expect(escalations).toContainText("Active");

  await button(escalations, "Replace…").click();
  await dialog.getByLabel("Strategy").selectOption("shed_probability");
  await dialog.getByLabel(/Share/).fill("100");
  await button(dialog, "Replace").click();
  await expect(escalations).toContainText("Shed at random (100%)");
  await expect(fate("Deferred")).toHaveText("0");
  await drive(server, "quay", 11);
  await expect(fate("Shed")).not.toHaveText("0");

  await button(escalations, "Stop").click();
  await page.mouse.move(0, 0);
  await expect(escalations).toContainText("None is running");
  await expect(card(page, "Where each event went")).toContainText("4 received");
});

test("a node that has not answered is named for as long as its figures are missing", async ({
  page,
  server,
}) => {
  // A real node is missing only for the moment between its death and the end of its lease.
  const [route, load] = [/\/api\/v1\/load/, (await server.call("GET", "load")) as object];
  await page.route(route, (call) => call.fulfill({ json: { ...load, unanswered: ["north", "south"] } }));
  await open(page, "load");
  const warning = page.getByRole("status").filter({ hasText: "No answer from north, south." });
  await expect(warning).toContainText("lacks the figures and the escalations of 2 nodes");
  await page.unroute(route);
  await expect(warning).toHaveCount(0);
});

test("the load is unknown while it cannot be fetched, and every column shows at 1280 px", async ({
  page,
  server,
  expectedErrors,
}) => {
  await registerTown(server);
  await server.post("requests", SLOW);
  await page.setViewportSize({ width: 1280, height: 800 });
  await open(page, "load");
  await expect(page.locator(".pill")).toHaveText("Keeping up");
  for (const table of ["Busiest requests", "Busiest streams"])
    for (const name of ["Priority", "Refused"]) {
      await card(page, table).scrollIntoViewIfNeeded();
      await expect(card(page, table).getByRole("columnheader", { name })).toBeInViewport({ ratio: 0.99 });
    }
  expectedErrors.push(/net::ERR_/);
  await server.kill();
  await expect(page.locator(".pill")).toHaveText("Unknown");
});

test("a refusal names controls, and no route", async ({ page, server, expectedErrors }) => {
  await registerTown(server);
  await server.post("requests", SLOW);
  await server.post("escalations", { request: "slow", strategy: "defer" });
  await open(page, "load");
  await expect(page.locator(".pill")).toHaveText("Escalation running");
  await button(page, "Start one").click();
  const dialog = page.getByRole("dialog");
  expectedErrors.push(/40[49].*escalations/);
  for (const [name, remedy] of [
    ["slow", "Press Replace or Stop beside that one."],
    ["ghost", "Look it up under Requests."],
  ] as const) {
    await dialog.getByLabel("Request", { exact: true }).fill(name);
    await button(dialog, "Start").click();
    await expect(dialog.getByRole("alert")).toContainText(remedy);
  }
});
