import { field, fill, save } from "./forms";
import { LOGIN, test } from "./outside";
import { button, card, expect, expectAccessible, link, open } from "./rig";

test("a broker is added, tested, edited and deleted, and its password is never shown", async ({
  page,
  broker,
  expectedErrors,
}) => {
  await open(page, "connections");
  const dialog = page.getByRole("dialog");
  await button(page, "Add a broker").click();
  expectedErrors.push(/400.*brokers/);
  await fill(dialog, { Name: "plant", Address: "nonsense" });
  await button(dialog, "Save").click();
  await expect(dialog.getByRole("alert")).toBeVisible();
  await expectAccessible(page);
  await page.keyboard.press("Escape");
  await save(page, { Address: broker.url, "User name": LOGIN.username, Password: "wrong" });
  await expect(card(page, "Brokers").locator(".state")).toHaveText("Unknown");
  await button(page, "Test").click();
  await expect(page.getByRole("alert")).toContainText("The test of plant failed");

  await button(page, "Edit").click();
  await save(page, { Password: LOGIN.password });
  await expect(page.getByRole("alert"), "an edit voids the test").toHaveCount(0);
  await button(page, "Edit").click();
  await expect(field(dialog, "Password")).toHaveValue("");
  await field(dialog, "User name").fill("other");
  await expect(dialog).toContainText("Type it again");
  await dialog.getByText("More settings").click();
  await save(page, { "User name": LOGIN.username, "MQTT version": "5" });
  await button(page, "Test").click();
  await expect(page.getByText("The test of plant passed")).toBeVisible();
  expect(
    await page.evaluate(() => document.body.innerHTML + JSON.stringify([sessionStorage, localStorage])),
  ).not.toContain(LOGIN.password);

  await button(page, "Delete…").click();
  await button(dialog, "Delete").click();
  await expect(page.getByText("No brokers yet")).toBeVisible();
});

test("a source registers new devices through a built-in mapping", async ({ page, server, broker }) => {
  await server.call("PUT", "brokers/plant", { url: broker.url, ...LOGIN });
  await open(page, "connections?tab=sources");
  await button(page, "Add a source").click();
  await field(page, "Register new devices").check();
  await fill(page, { Property: "humidity", Feature: "room-{id}", "Device limit": "5" });
  await expectAccessible(page);
  await save(page, { Name: "rooms", Broker: "plant", Topic: "zigbee2mqtt/#", Mapping: "zigbee2mqtt" });
  await expect(card(page, "Sources").locator(".state")).toHaveText("Up");
  broker.publish("zigbee2mqtt/7", { humidity: 40 });
  await expect(card(page, "Sources").getByRole("cell", { name: "1", exact: true })).toBeVisible();
  expect(await server.call("GET", "services/7")).toMatchObject({ feature: "room-7" });

  await button(page, "Edit").click();
  await expect(field(page, "Device limit")).toHaveValue("5");
  await field(page, "Register new devices").uncheck();
  await save(page);
  expect(await server.call("GET", "sources/rooms")).not.toHaveProperty("template");
});

test("a source polls an address, and says why it fails", async ({ page, receiver }) => {
  receiver.status = 503;
  await open(page, "connections?tab=sources");
  await button(page, "Add a source").click();
  await fill(page, { Topic: "left/over" });
  await button(page, "A polled address").click();
  await save(page, { Name: "air", Address: receiver.url, "Poll every": "1s" });
  await expect(card(page, "Sources")).toContainText(/Down.*503/);
});

test("a save never overwrites, or brings back, what another user has changed", async ({
  page,
  server,
  receiver,
  expectedErrors,
}) => {
  expectedErrors.push(/(412|404).*subscriptions/);
  const put = (stream: string) => server.call("PUT", "subscriptions/desk", { stream, url: receiver.url });
  const stored = () => server.call("GET", "subscriptions/desk");
  const dialog = page.getByRole("dialog");
  await put("alarms/*");
  await open(page, "connections?tab=subscriptions");
  await button(page, "Add a subscription").click();
  await fill(dialog, { Name: "desk", Address: receiver.url });
  await button(dialog, "Save").click();
  await expect(dialog).toContainText("That name is already in use");
  await button(dialog, "Cancel").click();

  await button(page, "Edit").click();
  await fill(dialog, { Severity: "critical" });
  await put("health");
  await button(dialog, "Save").click();
  await expect(dialog).toContainText("has been changed since");
  expect(await stored()).toMatchObject({ stream: "health" });
  await button(dialog, "Discard my changes").click();
  await expect(field(dialog, "Send")).toHaveValue("health");

  await fill(dialog, { Severity: "major" });
  await server.call("DELETE", "subscriptions/desk");
  await button(dialog, "Save").click();
  await expect(dialog).toContainText("has been deleted since");
  await button(dialog, "Add it again").click();
  await expect(dialog).toHaveCount(0);
  expect(await stored()).toMatchObject({ stream: "health", severity: "major" });
});

test.describe("with a secret", () => {
  test.use({
    launch: {
      flags: ["--allow-host", "127.0.0.1"],
      env: { EVENTLOOM_SECRETS_DESK_SECRET: "a-secret-for-tests" },
    },
  });

  test("a subscription goes through the formats, and keeps what it is not asked to change", async ({
    page,
    server,
    receiver,
  }) => {
    const headers = { Authorization: { secret: "desk", prefix: "Bearer " } };
    const kept = { stream: "alarms/*", severity: ["minor", "critical"], filter: 'key == "north"', headers };
    await server.call("PUT", "subscriptions/desk", { ...kept, url: receiver.url, batch: 5 });
    await open(page, "connections?tab=subscriptions");
    const steps: [Record<string, string>, RegExp][] = [
      [{ Body: "cloudevents" }, /^\[.*"specversion"/s],
      [{ Body: "template", Template: "level: {{ severity }}" }, /^level: \w+$/],
      [{ To: "slack" }, /"text"/],
      [{ To: "teams" }, /AdaptiveCard/],
      [{ To: "alertmanager" }, /"labels"/],
      [{ To: "pagerduty", "Integration key": "k".repeat(32) }, /"routing_key"/],
    ];
    for (const [values, body] of steps) {
      await button(page, "Edit").click();
      await save(page, values);
      expect(await server.call("GET", "subscriptions/desk")).toMatchObject({ ...kept, url: receiver.url });
      receiver.calls.length = 0;
      await button(page, "Test").click();
      await expect(page.getByText("The test of desk passed")).toBeVisible();
      expect(receiver.calls[0]).toMatchObject({
        body: expect.stringMatching(body),
        headers: { authorization: "Bearer a-secret-for-tests" },
      });
    }
  });
});

test("a subscription publishes to a broker, and e-mail says what it lacks", async ({
  page,
  server,
  broker,
  expectedErrors,
}) => {
  await server.call("PUT", "brokers/plant", { url: broker.url, ...LOGIN });
  await open(page, "connections?tab=subscriptions");
  const dialog = page.getByRole("dialog");
  await button(page, "Add a subscription").click();
  expectedErrors.push(/400.*subscriptions/);
  await fill(dialog, {
    Name: "desk",
    Send: "health",
    To: "email",
    Recipients: "day@plant.example, night@plant.example",
  });
  await button(dialog, "Save").click();
  await expect(dialog.getByRole("alert")).toContainText(/configuration.*smtp|smtp.*configuration/);
  await save(page, { To: "broker", Broker: "plant", Topic: "plant/health" });
  await expect(card(page, "Subscriptions")).toContainText("health to plant/health on plant");
  await button(page, "Test").click();
  await expect(page.getByText("The test of desk passed")).toBeVisible();
});

test("a failing subscription shows its backlog, and refused entries are retried or discarded", async ({
  page,
  server,
  receiver,
}) => {
  await server.post("services", { id: "probe", observes: ["heat"] });
  await open(page, "connections?tab=subscriptions");
  await button(page, "Add a subscription").click();
  await save(page, { Name: "archive", Send: "services/", Service: "probe", Address: receiver.url });
  const row = card(page, "Subscriptions").getByRole("row", { name: /archive/ });
  receiver.status = 503;
  await server.post(
    "events",
    [1, 2, 3].map((heat) => ({ service: "probe", heat, time: Date.now() - 9000 + heat * 1000 })),
  );
  await expect(row).toContainText(/Failing.*503.*3 waiting/);

  receiver.status = 422;
  await link(row, "3 refused").click();
  await expect(row.locator(".state.good")).toHaveCount(0);
  const refused = card(page, "Refused by archive");
  await refused.getByRole("button", { expanded: false }).first().click();
  await expect(field(refused, "The entry")).toContainText('"heat": 1');
  await expectAccessible(page);
  await button(refused, "Discard…").click();
  await button(page.getByRole("dialog"), "Discard").click();
  await expect(row).toContainText("2 refused");
  await button(refused, "Retry all").click();
  await expect(page.getByText("0 accepted, 2 still refused")).toBeVisible();
  receiver.status = 200;
  await button(refused, "Retry all").click();
  await expect(row).toContainText("OK");
  expect(receiver.calls.map(({ body }) => JSON.parse(body).values.heat)).toEqual([2, 3]);
});

test("a mapping is written in the form, and its draft outlasts other tabs, a reload and another user's save", async ({
  page,
  server,
}) => {
  await server.post("services", { id: "probe-7", observes: ["heat"] });
  await open(page, "mappings");
  await field(page, "Message").fill('{"device": 7, "t": 2150}');
  await button(page, "Add a field").click();
  await fill(page, {
    "Service id": "probe-{device}",
    Field: "heat",
    Path: "t",
    "Name of the mapping": "acme",
  });
  await field(page, "Scale").pressSequentially("0.01");
  await link(page, "Sources").click();
  await link(page, "Mappings").click();
  await page.reload();
  await button(page, "Preview").click();
  await expect(card(page, "What the message would give")).toContainText("heat 21.5");
  await expectAccessible(page);
  await button(page, "Save").click();
  await expect(button(page, "Delete…")).toBeVisible();

  await field(page, "Scale").fill("0.1");
  await server.call("PUT", "mappings/acme", { service: "theirs-{device}" });
  await expect(page.getByText("This mapping has been changed since")).toBeVisible();
  await expect(field(page, "Scale")).toHaveValue("0.1");
  await expect(button(page, "Save")).toBeDisabled();
  await button(page, "Overwrite with mine").click();
  await expect(card(page, "The mapping")).not.toContainText("not saved");
  expect(await server.call("GET", "mappings/acme")).toEqual({
    service: "probe-{device}",
    fields: { heat: { path: "t", scale: 0.1 } },
  });

  await button(page, "Delete…").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await expect(field(page, "Stored mapping")).toHaveValue("");
  await fill(page, { "Stored mapping": "tasmota" });
  await expect(field(page, "Topic pattern")).toHaveValue("tele/{device}/SENSOR");
});

test("a text that the form cannot show stays editable as JSON", async ({ page }) => {
  await open(page, "mappings");
  for (const text of ['{"service": ', '{"fields": {"heat": null}}']) {
    await button(page, "JSON").click();
    await field(page, "Mapping").fill(text);
    await button(page, "Form").click();
    await expect(page.getByText("The form cannot show this text")).toBeVisible();
    await expect(field(page, "Mapping")).toHaveText(text);
  }
});

test.describe("an operator", () => {
  const env = Object.fromEntries(
    ["admin", "operator"].flatMap((role) => [
      [`EVENTLOOM_TOKENS_${role.toUpperCase()}_ROLE`, role],
      [`EVENTLOOM_TOKENS_${role.toUpperCase()}_SECRET`, `the-secret-of-the-${role}`],
    ]),
  );
  test.use({ launch: { env, flags: ["--allow-host", "127.0.0.1"] } });

  test("may test a broker, and is offered no change to it", async ({ page, server, broker }) => {
    await server.call("PUT", "brokers/plant", { url: broker.url, ...LOGIN });
    await open(page, "connections");
    await field(page, "Token").fill("the-secret-of-the-operator");
    await button(page, "Sign in").click();
    await expect(card(page, "Brokers").getByRole("button")).toHaveText(["Test"]);
  });
});
