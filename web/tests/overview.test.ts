import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Page } from "@playwright/test";
import { test as inCluster, populate } from "./cluster";
import { alarmsOf, measure, registerFreezers, THAW } from "./freezers";
import { card, expect, headline, link, open, test } from "./rig";
import type { Server } from "./server";

const green = (page: Page) => page.locator(".verdict .good, .health.good");
const concerns = (page: Page) => card(page, "Needs attention");

async function expectHeadline(page: Page, text: string | RegExp): Promise<void> {
  await expect(headline(page)).toHaveText(text);
  await expect(green(page)).toHaveCount(0);
  await expect(concerns(page)).not.toContainText("Nothing needs attention");
}

async function openAllWell(page: Page, server: Server, request = THAW): Promise<void> {
  await registerFreezers(server, 2);
  await server.post("requests", request);
  await open(page, "");
  await expect(green(page)).toHaveCount(2);
  await expect(concerns(page)).toContainText("Nothing needs attention");
}

test("an acknowledged alarm that is still active is not green", async ({ page, server }) => {
  await openAllWell(page, server);
  await measure(server, 0, 0);
  await expectHeadline(page, "1 critical alarm is raised");
  await server.post("alarms/acknowledge", { ids: (await alarmsOf(server, "")).map(({ id }) => id) });
  await expectHeadline(page, "1 acknowledged alarm is still active");
  await link(concerns(page), "thaw · f0").click();
  await expect(card(page, "Alarms")).toContainText("f0 is too warm");
  await link(page, "Requests").click();
  await expect(page.getByRole("row", { name: /^thaw/ }).locator(".state")).toHaveText(["1 acknowledged"]);
});

test("alarms of more than 20 requests are all counted, and none of those is OK", async ({ page, server }) => {
  await registerFreezers(server, 1);
  const requests = Array.from({ length: 23 }, (_, at) => `detect warm-${at}: heat@f0 > ${at} clear after 1h`);
  await server.post("requests", requests.join("\n"));
  await measure(server, 30, 0);
  await open(page, "");
  await expectHeadline(page, "23 alarms are raised, the worst of them major");
  await expect(link(concerns(page), "3 more requests")).toHaveAttribute("href", "#/alarms?state=raised");
  await link(page, "Requests").click();
  await expect(page.locator("tbody .state")).toHaveText(requests.map(() => "1 alarm"));
});

test.describe("with a webhook", () => {
  test.use({ launch: { flags: ["--allow-host", "127.0.0.1"] } });

  test("outputs that are off, a failing receiver and a refusal each lead to the subscriptions", async ({
    page,
    server,
  }) => {
    let status = 503;
    const receiver = createServer((_, reply) => reply.writeHead(status).end()).listen(0, "127.0.0.1");
    await once(receiver.unref(), "listening");
    const url = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`;
    await openAllWell(page, server);
    await server.post("requests", "detect cold: heat@f0 < -30 °C");
    await server.call("PUT", "subscriptions/pager", { stream: "requests/cold", url });
    await server.call("PUT", "outputs", { enabled: false });
    await measure(server, -40, 0);
    await expectHeadline(page, "Outputs are off, with 1 message waiting");
    await server.call("PUT", "outputs", { enabled: true });
    await expectHeadline(page, "1 subscription is not delivering");
    await expect(link(concerns(page), "pager")).toHaveAttribute("href", "#/connections?tab=subscriptions");
    status = 422;
    await expectHeadline(page, "1 receiver has refused messages");
    await expect(card(page, "What happened")).toContainText(
      "The receiver of the subscription pager has refused a message.",
    );
    receiver.close();
  });
});

test("shed readings are not green, even after the escalation has been stopped", async ({ page, server }) => {
  await openAllWell(page, server, "detect warm: heat@f0 > -10 °C");
  const order = { stream: "probe-0", strategy: "shed_probability", share: 1 };
  const { id } = (await server.post("escalations", order)) as { id: number };
  await expectHeadline(page, "1 escalation is running");
  // The server counts losses only from its first sample of the load.
  await expect.poll(() => server.call("GET", "load")).toHaveProperty("history.0");
  await measure(server, 0, 0, 0, 0);
  await expect.poll(() => server.call("GET", "load")).toHaveProperty("total.events.shed", 3);
  await server.call("DELETE", `escalations/${id}`);
  await expectHeadline(page, "Readings have been shed");
  await expect(link(concerns(page), "Load").first()).toHaveAttribute("href", "#/load");
});

test.describe("with a small capacity", () => {
  test.use({ launch: { env: { EVENTLOOM_OVERLOAD_CAPACITY: "500" } } });

  test("refused readings are not green", async ({ page, server }) => {
    await openAllWell(page, server, "detect warm: heat@f0 > -10 °C");
    await expect.poll(() => server.call("GET", "load")).toHaveProperty("history.0");
    const flood = Array.from({ length: 2000 }, () => ({ service: "probe-0", heat: -20 }));
    const offer = () => server.post("events", flood).then(() => "taken", String);
    await expect.poll(offer, { intervals: [20], timeout: 30_000 }).toContain("429");
    await expect(concerns(page)).toContainText("Readings have been refused");
    await expect(green(page)).toHaveCount(0);
  });
});

test("rows that were set aside and unknown devices lead to their list", async ({ page, server }) => {
  await openAllWell(page, server);
  const good = { service: "probe-0", heat: -20 };
  await server.post("events", [good, { service: "probe-0", time: "noon", heat: -20 }]);
  await expectHeadline(page, "Readings have been set aside");
  await server.post("events", [good, { service: "stranger", heat: -20 }]);
  await expectHeadline(page, "1 unknown device is sending readings");
  await expect(link(concerns(page), "stranger")).toHaveAttribute("href", "#/set-aside");
});

test("a failed sensor names the request that waits for it, on its page too", async ({ page, server }) => {
  const probe = (id: string, accuracy: number) => ({
    id,
    feature: "f0",
    observes: "heat",
    qos: { accuracy },
  });
  await server.post("services", [probe("fine", 0.99), probe("rough", 0.8)]);
  await server.post("qos", { service: "fine", status: "down" });
  await server.post("requests", "detect lax: heat@f0 > 0");
  await open(page, "");
  await expectHeadline(page, "1 service is down");
  await server.post("qos", { service: "fine", status: "up" });
  await server.post("requests", "detect strict: heat@f0 > 0 require accuracy >= 95%");
  await server.post("qos", { service: "fine", status: "down" });
  await expect(concerns(page)).toContainText("Its return may restore strict.");
  await link(concerns(page), "fine").click();
  await expect(card(page, "Its return may restore").getByRole("link")).toHaveText(["strict"]);
});

test("nothing is green while the server is away", async ({ page, server, expectedErrors }) => {
  await openAllWell(page, server);
  expectedErrors.push(/net::ERR_/);
  await server.kill();
  await expectHeadline(page, "The present state is unknown");
  await server.start();
  await expect(green(page)).toHaveCount(2);
});

inCluster("a dead node and a broker that is down are not green", async ({ page, server, join, nats }) => {
  const [, south] = [await join("north"), await join("south")];
  await populate(server);
  await open(page, "");
  await expect(green(page)).toHaveCount(2);
  await south.kill();
  await expectHeadline(page, "1 node is silent");
  await expect(page.getByText("The totals under Load lack the counts of south.")).toBeVisible();
  await nats.kill();
  await expectHeadline(page, "The cluster's broker cannot be reached");
  await link(page, "Requests").click();
  await expect(page.locator("tbody .state")).toHaveText(["Unknown", "Unknown"]);
});
