import { chooseTable, fill, save } from "./forms";
import { LOGIN, test } from "./outside";
import { button, card, expect, headline, link, open } from "./rig";

test("from an empty server to a delivered alarm, in the dashboard alone", async ({
  page,
  broker,
  receiver,
}) => {
  const visit = (name: string) => link(page.getByRole("navigation"), name).click();
  await open(page, "");
  await visit("Connections");
  await button(page, "Add a broker").click();
  await save(page, {
    Name: "plant",
    Address: broker.url,
    "User name": LOGIN.username,
    Password: LOGIN.password,
  });
  await button(page, "Test").click();
  await expect(page.getByText("The test of plant passed")).toBeVisible();

  await visit("Services");
  await link(page, "Import a CSV").click();
  await chooseTable(page, "Serial,Cabinet\nf-1,dairy\nf-2,fish\n");
  await fill(page, { Feature: "{Cabinet}", "Property, as text": "temperature" });
  await button(page, "Dry run").click();
  await button(page, "Import 2 services").click();
  await expect(page.getByText("Imported 2 services")).toBeVisible();

  await visit("Connections");
  await visit("Sources");
  await button(page, "Add a source").click();
  await save(page, { Name: "cabinets", Broker: "plant", Topic: "zigbee2mqtt/#", Mapping: "zigbee2mqtt" });
  await expect(card(page, "Sources").locator(".state")).toHaveText("Up");

  await visit("Requests");
  await page
    .getByRole("link", { name: /New request|Write a request/ })
    .first()
    .click();
  await page
    .getByLabel("Request text")
    .fill(
      'detect too-warm: temperature@fish > 5\n  clear after 1h\n  summary "The fish cabinet is too warm"',
    );
  await button(page, /^Start/).click();
  await expect(headline(page)).toHaveText("too-warm");

  await visit("Connections");
  await visit("Subscriptions");
  await button(page, "Add a subscription").click();
  await save(page, { Name: "night-shift", Address: receiver.url });

  broker.publish("zigbee2mqtt/f-2", { temperature: 9 });
  await expect
    .poll(() => receiver.calls.map(({ body }) => JSON.parse(body)))
    .toMatchObject([{ type: "raised", request: "too-warm", summary: "The fish cabinet is too warm" }]);
  await expect(card(page, "Subscriptions").getByRole("row", { name: /night-shift/ })).toContainText(/OK\s*0/);
});
