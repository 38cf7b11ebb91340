import { field, fill, save } from "./forms";
import { button, card, expect, expectAccessible, link, open, test } from "./rig";

test("an unknown device is registered, and its rows are taken", async ({ page, server }) => {
  await server.post("events", { service: "ghost", heat: 7 });
  await server.post("events", { service: "stranger", heat: 8 });
  await open(page, "set-aside");
  await button(page, "Register ghost").click();
  await save(page, { Property: "heat" });
  await expect(page.getByText("1 row accepted, 0 set aside again")).toBeVisible();
  await expect(card(page, "Unknown devices").getByRole("listitem")).toHaveText([/stranger/]);
  expect(await server.call("GET", "services/ghost/readings?after=0")).toMatchObject({
    readings: [{ values: { heat: 7 } }],
  });
  await button(page, "Retry all").click();
  await expect(page.locator(".callout.warn")).toContainText("0 rows accepted, 1 set aside again");
});

test("a kept message is shown whole, tried with a mapping, and retried with it", async ({ page, server }) => {
  await server.post("services", { id: "probe", observes: ["heat"] });
  await server.call("PUT", "mappings/acme", { service: "{unit}", fields: { heat: "t" } });
  await server.post("events", { service: "gateway", padding: "x".repeat(600), unit: "probe", t: 21 });
  await open(page, "set-aside");
  const expand = () => card(page, "Rows set aside").getByRole("button", { expanded: false }).click();
  await expand();
  await expect(field(page, "The kept message")).toContainText('"t":21}');
  await expectAccessible(page);
  await link(page, "Try a mapping on it").click();
  await fill(page, { "Stored mapping": "acme" });
  await expect(field(page, "Service id")).toHaveValue("{unit}");
  await button(page, "Preview").click();
  await expect(card(page, "What the message would give")).toContainText("heat 21");

  await page.goBack();
  await fill(page, { "Retry with": "acme" });
  await expand();
  await button(page, "Retry").click();
  await expect(page.getByText("1 row accepted")).toBeVisible();
  await expect(page.getByText("Nothing is left")).toBeVisible();
});

test("a discard takes only the entries that pass the filter, and a full page has no empty one after it", async ({
  page,
  server,
}) => {
  const send = (service: string) => server.post("events", { service, heat: 1 });
  for (let at = 0; at < 25; at++) await send(at < 3 ? "ghost" : `stranger-${at}`);
  await open(page, "set-aside");
  const rows = card(page, "Rows set aside");
  await expect(rows).toContainText("25 entries");
  await expect(button(page, "Older")).toHaveCount(0);
  await link(card(page, "Unknown devices"), "ghost").click();
  await expect(rows).toContainText("3 entries");
  await button(page, "Discard all…").click();
  await button(page.getByRole("dialog", { name: "Discard 3 entries?" }), "Discard").click();
  await expect(page.getByText("No row fits")).toBeVisible();
  expect(await server.call("GET", "set-aside")).toMatchObject({ total: 22 });
});
