import { populate, test } from "./cluster";
import { button, card, expect, expectAccessible, headline, link, open } from "./rig";
import { LOOKS, wear } from "./tour";

test("the nodes and their work are shown through a worker's death and the broker's", async ({
  page,
  server,
  join,
  nats,
}) => {
  const [north, south] = [await join("north"), await join("south")];
  await populate(server);
  const row = (name: string) => card(page, "Nodes").getByRole("row", { name: new RegExp(`^${name} `) });
  const [partitions, requests] = [card(page, "Partitions"), card(page, "Requests")];

  await open(page, "");
  await link(page, "Cluster").click();
  await expect(row("front")).toContainText(/Leader.*Gateway.*Up/);
  await expect(row("south")).toContainText(/Worker.*Up/);
  await expect(partitions.getByRole("listitem")).toHaveText([/north.*Runs 16 /, /south.*Runs 16 /]);
  await expect(requests.getByRole("row", { name: /^crawl/ })).toContainText(/north \(\d+\), south \(\d+\)/);
  for (const look of [LOOKS.narrow, LOOKS.dark, LOOKS.light]) {
    await wear(page, look);
    await expect(page.locator("html")).toHaveAttribute("data-theme", look.colorScheme);
    await expectAccessible(page);
  }
  await button(partitions, "south").click();
  await expect(requests).not.toContainText("north");

  await link(requests, "crawl").click();
  const hosts = card(page, "Where it runs");
  await expect(hosts.getByRole("link")).toHaveText(["north", "south"]);
  await south.kill();
  await expect(hosts.getByRole("listitem")).toHaveText([/north 40 instances/]);
  await link(hosts, "north").click();
  await expect(row("south")).toContainText("Silent");
  await expect(partitions.getByRole("listitem")).toHaveText([/north.*Runs 32 /]);

  await north.kill();
  await expect(page.getByRole("alert")).toContainText("32 partitions have no worker");
  await expectAccessible(page);
  await link(page, "Overview").click();
  await expect(headline(page)).toHaveText("32 partitions are without a worker");
  await link(card(page, "Needs attention"), "south").click();
  await south.start();
  await expect(row("south")).toContainText("Up");
  await expect(partitions.getByRole("listitem")).toHaveText([/south.*Runs 32 /]);

  await nats.kill();
  await expect(page.getByRole("alert")).toContainText("Node front cannot reach the broker");
  await nats.start();
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("the load is not green once a node is dead or the broker is down", async ({
  page,
  server,
  join,
  nats,
  expectedErrors,
}) => {
  const [, south] = [await join("north"), await join("south")];
  await populate(server);
  await open(page, "load");
  const state = page.locator(".pill");
  await expect(state).toHaveText("Keeping up");

  await south.kill();
  await expect.poll(async () => JSON.stringify(await server.call("GET", "cluster"))).toContain('"silent"');
  await expect.poll(() => server.call("GET", "load")).not.toHaveProperty("unanswered");
  await open(page, "load");
  await expect(page.getByRole("status").filter({ hasText: "No answer from south." })).toContainText(
    "totals are too low",
  );
  await expect(state).toHaveText("Unknown");

  expectedErrors.push(/503.*load/);
  await nats.kill();
  await expect(state).toHaveText("No broker");
});
