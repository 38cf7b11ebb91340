import { field, fill } from "./forms";
import { measure, registerFreezers, THAW } from "./freezers";
import { button, card, expect, link, open, test } from "./rig";
import { registerTown } from "./town";

test("the first steps lead to brokers and to subscriptions", async ({ page }) => {
  for (const [step, action] of [
    ["Connect a broker", "Add a broker"],
    ["Deliver alarms", "Add a subscription"],
  ] as const) {
    await open(page, "");
    await link(page, step).click();
    await expect(button(page, action)).toBeVisible();
  }
});

test("on a phone, each name in the navigation fits its link", async ({ page }) => {
  await open(page, "");
  const links = page.getByRole("navigation", { name: "Views" }).getByRole("link");
  for (const width of [320, 375, 390, 600]) {
    await page.setViewportSize({ width, height: 800 });
    const tooWide = await links.evaluateAll((all) =>
      all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.textContent),
    );
    expect(tooWide, `at ${width} px`).toEqual([]);
  }
});

test("the editor says when a request would raise no alarm", async ({ page, server }) => {
  await registerTown(server);
  await open(page, "new");
  const hint = page.getByText("raises no alarm");
  await page.getByLabel("Request text").fill("detect slow: speed@quay < 20");
  await expect(hint).toBeVisible();
  await page.getByLabel("Request text").fill("detect slow: speed@quay < 20 clear after 10m");
  await expect(page.getByText("Ready.")).toBeVisible();
  await expect(hint).toHaveCount(0);
});

test("a request's own page is not green while it has an alarm", async ({ page, server }) => {
  await registerFreezers(server, 1);
  await server.post("requests", THAW);
  await open(page, "requests/thaw?tab=history");
  await expect(page.locator(".pill")).toHaveText(["OK"]);
  await measure(server, 0, 0);
  await expect(page.locator(".pill")).toHaveText(["1 alarm"]);
});

test("the overview sets a quoted field as code, and leaves a summary as it was written", async ({
  page,
  server,
}) => {
  await registerFreezers(server, 1);
  await server.post("requests", 'detect thaw: heat@f0 > -10 clear after 1h summary "Shut `door`"');
  await server.post("events", [{ service: "probe-0", heat: 0 }, { heat: 0 }]);
  await open(page, "");
  const concerns = card(page, "Needs attention");
  await expect(concerns.locator("code").first()).toHaveText("service");
  await expect(concerns).toContainText("Shut `door`");
});

test("a service beyond the map's limit is drawn as soon as it fails", async ({ page, server }) => {
  await registerTown(server);
  // The first list is cut to two services, as if that were the limit, and is never renewed.
  let first: { services: { id: string }[] } | undefined;
  await page.route(/\/directory\?.*limit=4$/, async (call) => {
    first ??= (await server.call("GET", "directory?limit=2")) as typeof first;
    await call.fulfill({ json: first });
  });
  await open(page, "");
  await expect(card(page, "Map")).toContainText("2 not shown");
  expect(first?.services.map(({ id }) => id)).not.toContain("quay-radar");
  await server.post("qos", { service: "quay-radar", status: "down" });
  await expect(card(page, "Map")).toContainText("1 not shown");
});

test("the remedy for a missing broker names a view, and no route", async ({
  page,
  server,
  expectedErrors,
}) => {
  await open(page, "connections?tab=sources");
  // The list is as it was before the broker was deleted.
  await page.route("**/api/v1/brokers", (call) => call.fulfill({ json: { brokers: [{ name: "plant" }] } }));
  await button(page, "Add a source").click();
  await expect(field(page, "Broker")).toContainText("plant");
  await fill(page, { Name: "rooms", Broker: "plant", Topic: "rooms/#" });
  expectedErrors.push(/400.*sources/);
  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText(
    "An administrator can add it under Connections, Brokers",
  );
  await expect(page.getByRole("alert")).not.toContainText("/api/");
  expect(await server.call("GET", "sources")).toEqual({ sources: [] });
});

test("a request that uses `silent` is OK while its sensor is down", async ({ page, server }) => {
  await server.post("services", { id: "meter", feature: "depot", observes: ["energy"], period: "1h" });
  await server.post("events", { service: "meter", energy: 1 });
  await server.post("requests", "detect dead: silent(energy@depot)");
  await server.post("qos", { service: "meter", status: "down" });
  await open(page, "requests/dead");
  await expect(button(card(page, "Matches"), /^\d/).first()).toBeVisible();
  await expect(page.locator(".pill")).toHaveText(["OK"]);
});
