import { button, card, expect, expectAccessible, open, test } from "./rig";
import { registerTown } from "./town";

test("Enter after a unit starts a line, and accepts no completion", async ({ page, server }) => {
  await server.post("services", { id: "probe", feature: "cellar", observes: ["heat", "wind"] });
  await open(page, "new");
  const editor = page.getByLabel("Request text");
  for (const amount of ["5 km/h", "-5 °C", "5°C", "2.5 W", "1e3 m/s", "3 rem"]) {
    await editor.fill("detect warm: heat@cellar > ");
    await page.keyboard.type(amount);
    // An offer would be open by now, and would take Enter.
    await page.waitForTimeout(500);
    await page.keyboard.press("Enter");
    await expect(editor.locator(".cm-line")).toHaveText([`detect warm: heat@cellar > ${amount}`, ""]);
  }
  await editor.fill("detect warm: heat@cellar > 5 ");
  await page.keyboard.type("requ");
  await expect(page.getByRole("option")).toHaveText(["require"]);
});

test("an alarm's clauses are completed and coloured", async ({ page }) => {
  await open(page, "new");
  const editor = page.getByLabel("Request text");
  const options = page.getByRole("option");
  const choose = (name: RegExp) => page.getByRole("option", { name }).click();
  await editor.fill("detect warm: heat@cellar > 5 as summary\n");
  await page.keyboard.type("sev");
  await choose(/^severity/);
  await expect(options).toHaveText(["critical", "info", "major", "minor", "warning"]);
  await choose(/^major/);
  await page.keyboard.type(" summ");
  await choose(/^summary/);
  await page.keyboard.type("{{ key }} is cle");
  await page.waitForTimeout(500);
  await expect(options, "nothing is offered within the template").toHaveCount(0);
  await page.keyboard.press("Tab");
  await page.keyboard.type(" remi");
  await choose(/^remind every/);
  await expect(editor).toContainText('severity major summary "{{ key }} is cle" remind every 30m');
  await expect(editor.locator(".code-keyword")).toHaveText([
    "detect",
    "as",
    "severity major",
    "summary",
    "remind",
    "every",
  ]);
  await expect(editor.locator(".code-value")).toHaveText(["5", '"{{ key }} is cle"', "30m"]);
});

test("the bounds are not called met while most instances may miss them", async ({ page, server }) => {
  const lane = (at: number) => ({
    id: `lane-${at}`,
    feature: `lane-${at}`,
    observes: "speed",
    qos: { accuracy: at === 0 ? 0.99 : 0.5 },
  });
  await server.post("services", [...Array(30).keys()].map(lane));
  const text = "detect crawl for each $lane: speed@$lane < 5 require accuracy >= 90%";
  await open(page, `new?${new URLSearchParams({ text })}`);
  const plan = card(page, "Plan for crawl");
  await expect(plan.locator(".pill")).toHaveText(/^1 of 30/);
  await expect(plan.locator(".pill")).not.toHaveClass(/good/);
  await expect(plan.getByRole("status")).toContainText("of 30 instances");
  await expectAccessible(page);

  const trial = (await server.post("trials", text)) as { requests: object[] };
  for (const [planned, words] of [
    [12, "18 of 30 instances will not meet the bounds"],
    [30, "Meets its bounds"],
  ] as const) {
    const json = { ...trial, requests: [{ ...trial.requests[0], planned }] };
    await page.route(/\/trials$/, (call) => call.fulfill({ json }));
    await expect(plan).toContainText(words);
  }
});

test("a refusal follows the registry, and a plan for older text says that it is stale", async ({
  page,
  server,
}) => {
  await open(page, `new?${new URLSearchParams({ text: "detect slow: speed@quay < 20" })}`);
  await expect(card(page, "No plan for slow")).toBeVisible();
  await registerTown(server);
  const plan = card(page, "Plan for slow");
  await expect(plan).toContainText("Meets its bounds");

  let release = () => {};
  const held = new Promise<void>((resolve) => {
    release = resolve;
  });
  await page.route(/\/trials$/, (call) => held.then(() => call.fallback()));
  await page.getByLabel("Request text").fill("detect slow: speed@bridge < 20");
  await expect(plan).toContainText("out of date");
  await expect(card(page, "What would have fired")).toContainText("out of date");
  await expect(button(page, "Start the request")).toBeDisabled();
  release();
  await expect(plan).toContainText("bridge-");
  await expect(plan).not.toContainText("out of date");
});

test("a preview says when its message has been edited since", async ({ page, server }) => {
  await registerTown(server);
  await open(page, "mappings");
  const [message, preview] = [
    page.getByLabel("Message", { exact: true }),
    card(page, "What the message would give"),
  ];
  await message.fill('{"service": "quay-loop", "speed": 5}');
  await button(page, "Preview").click();
  await expect(preview).toContainText("speed 5");
  await message.fill('{"service": "quay-loop", "speed": 6}');
  await expect(preview).toContainText("out of date");
  await button(page, "Preview").click();
  await expect(preview).toContainText("speed 6");
  await expect(preview).not.toContainText("out of date");
});
