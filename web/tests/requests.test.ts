import { button, card, expect, expectAccessible, headline, link, open, test } from "./rig";
import { drive, registerTown, SLOW } from "./town";

test.describe("in the demo", () => {
  test.use({ launch: { command: "demo" } });

  test("create a request, kill its sensor, and see the plan change while the matches go on", async ({
    page,
    server,
  }) => {
    // The city's own faults keep off a sensor that has been touched.
    // Reviving ends no outvote, so this is a road whose sensors have had none in the recorded past.
    for (const kind of ["radar", "loop", "camera"])
      await server.post("demo", { action: "revive", service: `ring-east-${kind}` });
    await open(page, "");
    await link(page, "New request").click();
    await page
      .getByLabel("Request text")
      .fill("detect pulse:\n  speed@ring-east >= 0 as speed\n  require accuracy >= 90%\n  prefer accuracy 1");
    await expect(card(page, "Plan for pulse")).toContainText("ring-east-radarin use");
    await expect(card(page, "What would have fired")).toContainText(/\d\d+ matches in/);
    await button(page, "Start the request").click();

    await expect(headline(page)).toHaveText("pulse");
    const matches = card(page, "Matches");
    const newestPlan = matches.locator("tbody tr").first().getByRole("cell").last();
    await expect(newestPlan).toHaveText("1");
    await button(page, "Kill ring-east-radar").click();
    await expect(card(page, "Changes of plan")).toContainText("ring-east-radar fell silent");
    await expect(card(page, "Plan")).toContainText("ring-east-loopin use");
    await expect(page.getByRole("img", { name: /Accuracy over time, with 2 plans/ })).toBeVisible();
    await expect(newestPlan).toHaveText("2");

    await button(matches, /^\d/).first().click();
    await expect(matches.getByLabel("Evidence")).toContainText(
      /speed@ring-east was [\d.]+\skm\/h, by ring-east-loop/,
    );
    // The sensors read once a second, so the silent stretch has left no hole and no double.
    const { matches: all } = (await server.call("GET", "requests/pulse/matches")) as {
      matches: { end: string }[];
    };
    const ends = all.map(({ end }) => Date.parse(end)).sort();
    expect(new Set(ends.slice(1).map((end, index) => end - (ends[index] ?? 0)))).toEqual(new Set([1000]));

    await button(page, "Plan 2").click();
    await page.reload();
    await expect(page.getByRole("figure", { name: "The old plan" })).toContainText("ring-east-radarleft");
    await expect(page.getByRole("figure", { name: "The new plan" })).toContainText("ring-east-loopjoined");
    await expectAccessible(page);
  });
});

test("the editor completes real names, marks errors in place, and says why there is no plan", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await open(page, "new");
  const editor = page.getByLabel("Request text");
  await editor.pressSequentially("detect slow: spe");
  await page.getByRole("option", { name: /^speed@/ }).click();
  await expect(page.getByRole("option")).toHaveText([/^bridge.*2 services/, /^quay.*2 services/]);
  await page.getByRole("option", { name: /^quay/ }).click();
  await expect(editor.locator(".code-signal")).toHaveText("speed@quay");

  await editor.fill('detect slow:\n  speed@quay != "🚗" require acuracy >= 90%');
  await expect(editor.locator(".cm-lintRange-error")).toHaveText("acuracy");
  await expect(page.getByRole("alert")).toContainText("Did you mean accuracy?");
  await expect(button(page, "Start the request")).toBeDisabled();

  await editor.fill("detect slow: speed@quay < 20 require accuracy >= 99.9%");
  await expect(link(card(page, "No plan for slow"), "quay-radar")).toBeVisible();
  await expect(button(page, "Start the request")).toBeDisabled();
  await expect(page).toHaveURL(/99\.9/);
  await page.reload();
  await expect(editor).toContainText("99.9%");

  for (const example of await card(page, "Examples").getByRole("button").all()) {
    await example.click();
    const name = /(?:detect |RSTREAM <)([\w-]+)/.exec(await editor.innerText())?.[1];
    await expect(card(page, `Plan for ${name}`)).toBeVisible();
  }
});

test("the editor completes functions, constants and zones, and colours durations", async ({
  page,
  server,
}) => {
  await server.post("services", {
    id: "probe",
    feature: "cellar",
    observes: { heat: { unit: "°C" } },
    constants: { limit: 8 },
  });
  await open(page, "new");
  const editor = page.getByLabel("Request text");
  const option = (name: RegExp) => page.getByRole("option", { name });
  const ready = () => expect(button(page, "Start the request")).toBeEnabled();

  await editor.pressSequentially("detect warm: perc");
  await option(/^percentile\(95, signal over 1h\)/).click();
  await page.keyboard.press("Tab");
  await page.keyboard.type("hea");
  await option(/^heat@.*°C/).click();
  await option(/^cellar/).click();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.type(" > lim");
  await option(/^limit@.*constant/).click();
  await option(/^cellar.*8/).click();
  await page.keyboard.type(" zon");
  await option(/^zone/).click();
  await expect(option(/this browser's/)).toBeVisible();
  await page.keyboard.type("berl");
  await option(/^Europe\/Berlin/).click();
  await expect(editor).toHaveText(
    'detect warm: percentile(95, heat@cellar over 1h) > limit@cellar zone "Europe/Berlin"',
  );
  await ready();

  // Another zone takes the place of the whole name, and has the name that it goes by today.
  for (const _ of 'Europe/Berlin"') await page.keyboard.press("ArrowLeft");
  await page.keyboard.type("kolk");
  await option(/^Asia\/Kolkata/).click();
  await expect(editor).toHaveText(/limit@cellar zone "Asia\/Kolkata"$/);

  await editor.fill("detect warm: heat@cellar > 5 for 2 ");
  await page.keyboard.type("hou");
  await expect(page.getByRole("option")).toHaveText(["hours"]);
  await page.keyboard.type("r");
  await expect(page.getByRole("option")).toHaveCount(0);
  await page.keyboard.type("\nclea");
  await expect(page.getByRole("option")).toHaveText([/^clearend/, /^clear after/, /^clear when/]);
  await page.keyboard.type("r");
  await expect(page.getByRole("option")).toHaveCount(0);
  await ready();

  await editor.fill(`detect warm:
  seq(min(heat@cellar, 9) > 2 and during("mon-fri") for 1h30m as last, twavg(heat@cellar per 1mo) > 3) within 1.5 hours
  wait 5 min zone "UTC" clear after 1w 2d`);
  await expect(editor.locator(".code-value")).toHaveText([
    "9",
    "2",
    '"mon-fri"',
    "1h30m",
    "1mo",
    "3",
    "1.5 hours",
    "5 min",
    '"UTC"',
    "1w 2d",
  ]);
  await expect(editor.locator(".code-keyword")).toHaveText(
    "detect seq min and during for as twavg per within wait zone clear after".split(" "),
  );
});

test("matches and alarms have everyday units, and a request's text stays its author's", async ({
  page,
  server,
}) => {
  await server.post("services", {
    id: "mast",
    feature: "roof",
    observes: { heat: { unit: "°C" }, wind: { unit: "mph" }, used: { unit: "kWh" }, open: {} },
    period: "1h",
    silent_after: "4h",
    qos: { accuracy: 0.99 },
  });
  const labelled =
    "detect hot: # Roof\n  heat@roof > 50 °F as heat\n  require accuracy >= 0.9\n  clear after 1 hour";
  await server.post("requests", labelled);
  await server.post(
    "requests",
    "detect bare: heat@roof > 0 and wind@roof > 0 and used@roof > 0 and open@roof == true require latency <= 2s clear",
  );
  await server.post("events", { service: "mast", heat: 20, wind: 12, used: 3.5, open: true });

  await open(page, "requests/hot");
  await expect(card(page, "Definition")).toContainText(labelled);
  await expect(card(page, "Matches")).toContainText("heat 68 °F");
  const alarms = card(page, "Alarms");
  await button(alarms, /^\d/).click();
  await expect(alarms.locator(".value")).toHaveText("heat 68 °F");
  await expect(alarms.getByLabel("Evidence")).toContainText("heat@roof was 68 °F, by mast");
  await link(page, "Edit").click();
  await expect(page.getByLabel("Request text")).toContainText("require accuracy >= 0.9");

  await open(page, "requests/bare");
  await expect(page.getByText("Requires latency at most 2 s.")).toBeVisible();
  await expect(card(page, "Plan")).toContainText("wind@roof > 0 mph");
  const readings = ["heat@roof 20 °C", "open@roof true", "used@roof 3.5 kWh", "wind@roof 12 mph"];
  await expect(card(page, "Matches").locator(".value")).toHaveText(readings);
  await button(alarms, /^\d/).click();
  await expect(alarms.locator(".value")).toHaveText(readings);
  await expectAccessible(page);

  await open(page, "services/mast");
  await expect(card(page, "Description")).toContainText("heat (°C)");
  await expect(card(page, "Description")).toContainText("Period1hSilent after4h");
});

test("a request is edited and deleted by keyboard alone", async ({ page, server, expectedErrors }) => {
  await registerTown(server);
  await server.post("requests", SLOW);
  await open(page, "requests");
  const reach = async (target: ReturnType<typeof link>) => {
    await target.waitFor();
    for (
      let presses = 0;
      !(await target.evaluate((element) => element === document.activeElement));
      presses++
    ) {
      expect(presses, "presses of Tab").toBeLessThan(40);
      await page.keyboard.press("Tab");
    }
  };
  const press = async (target: ReturnType<typeof link>) => {
    await reach(target);
    await page.keyboard.press("Enter");
  };
  await press(link(page, "slow"));
  await expect(card(page, "Definition")).toContainText("require accuracy >= 90%");
  await press(link(page, "Edit"));
  await reach(page.getByLabel("Request text"));
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.press("Delete");
  await expect(page.getByText("The plan appears as you type")).toBeVisible();
  await page.keyboard.insertText("detect slow: speed@bridge < 15");
  await expect(button(page, "Save the change")).toBeEnabled();
  await press(button(page, "Save the change"));
  await expect(card(page, "Definition")).toContainText("speed@bridge < 15");
  await expect(card(page, "Changes of plan")).toContainText("The request was edited");

  // A poll may be under way as the request goes.
  expectedErrors.push(/404.*requests\/slow/);
  await press(button(page, "Delete…"));
  await expectAccessible(page);
  await press(button(page.getByRole("dialog"), "Delete"));
  await expect(page.getByText("No requests yet")).toBeVisible();
  await open(page, "requests/slow");
  await expect(page.getByText("There is no such request")).toBeVisible();
});

test("the worst instance comes first, and an alarm shows its evidence and is acknowledged", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await server.post(
    "requests",
    "detect jam for each $road in Road: speed@$road < 20 as speed require accuracy >= 97% prefer accuracy 1 clear after 1h",
  );
  await drive(server, "bridge", 12);
  await server.post("qos", { service: "quay-radar", accuracy: 0.5 });
  await open(page, "");
  await expect(headline(page)).toHaveText("1 major alarm is raised");
  await expect(card(page, "Needs attention").getByRole("listitem")).toHaveText([
    /^Alarm.*jam · bridge/,
    /^Degraded.*jam · quay/,
  ]);

  await open(page, "requests/jam");
  await expect(card(page, "Quality at quay")).toContainText("Accuracy now95%Requiredat least 97%");
  await expect(card(page, "Instances").getByRole("link")).toHaveText(["quaydegraded", "bridge"]);
  await card(page, "Instances")
    .getByRole("link", { name: /bridge/ })
    .click();
  await expect(card(page, "Matches")).toContainText("speed 12 km/h");

  const alarms = card(page, "Alarms");
  await button(alarms, /^\d/).click();
  await expect(alarms.getByLabel("Evidence")).toContainText("speed@bridge was 12 km/h, by bridge-radar");
  await button(alarms, "Acknowledge").click();
  await expect(alarms).toContainText("Acknowledged");
});

test("the hierarchy stacks equivalents, picks out what is in use, and is searched and focused", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await server.post("services", { id: "vendor", pattern: "all(speed@quay < 5, speed@bridge < 5) within 1m" });
  await server.post("requests", SLOW);
  await open(page, "hierarchy");
  const quay = page.locator(".node", { hasText: "quay-radar" });
  await expect(quay.getByRole("listitem")).toHaveText(["quay-radarin use", "quay-loop"]);
  await expect(page.locator(".node.idle", { hasText: "vendor" })).toBeVisible();
  await page.getByRole("searchbox").fill("vendor");
  await expect(page.locator(".node.picked")).toHaveText([/vendor/]);
  await link(page, "speed@bridge").click();
  await page.reload();
  await expect(page.locator(".node.picked")).toHaveText([/bridge-loop/]);
  await expect(page.locator(".node", { hasText: "request/slow" })).toHaveCount(0);
});

test("the steps of a seq are drawn in order, from top to bottom", async ({ page, server }) => {
  const places = ["weir", "dock", "quay", "lock", "pier"];
  await server.post(
    "services",
    places.map((id) => ({ id, feature: id, observes: ["level"] })),
  );
  const shapes = ["seq(_, _, _, _, _)", "seq(_, seq(_, _) within 1m, _, _)"];
  for (const [index, shape] of shapes.entries()) {
    // Each has thresholds of its own, so that none reuses another.
    const pattern = places.reduce((text, id) => text.replace("_", `level@${id} > ${index}`), shape);
    await server.post("requests", `detect wave-${index}: ${pattern} within 1h`);
    await open(page, `requests/wave-${index}`);
    const steps = page.getByRole("figure", { name: "The plan in use" }).getByRole("link");
    await expect(steps).toHaveCount(places.length);
    const downwards = await steps.evaluateAll((links) =>
      links
        .sort((one, other) => one.getBoundingClientRect().y - other.getBoundingClientRect().y)
        .map((link) => link.textContent),
    );
    expect.soft(downwards, shape).toEqual(places);
  }
});
