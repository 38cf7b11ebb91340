import { button, card, expect, expectAccessible, headline, link, open, test } from "./rig";
import { drive, registerTown, SLOW } from "./town";

test("import a CSV after a dry run", async ({ page, server, expectedErrors }) => {
  await open(page, "");
  await link(page, "Import a CSV").click();
  const choose = (text: string) =>
    page
      .getByLabel("CSV file")
      .setInputFiles({ name: "gauges.csv", mimeType: "text/csv", buffer: Buffer.from(text, "latin1") });
  const header = "Gauge ID;Site;Latitude;Longitude\r\n";

  expectedErrors.push(/400.*imports/);
  await choose(`${header}0042;Åby;north;3,5\r\n`);
  await button(page, "Dry run").click();
  await expect(page.getByRole("alert")).toContainText("Line 2");

  await choose(`${header}0042;Åby;55,5;3,5\r\n42;Weir;55,6;3,6\r\n`);
  await button(page, "Dry run").click();
  await expect(page.getByText("New: 0042, 42")).toBeVisible();
  expect(await server.call("GET", "services")).toEqual({ services: [] });
  await expectAccessible(page);

  await button(page, "JSON").click();
  await page
    .getByLabel("Template")
    .fill('{"id": "gauge-{Gauge ID}", "feature": "{Site}", "observes": ["level"]}');
  await expect(button(page, "Import 2 services"), "an edit voids the dry run").toHaveCount(0);
  await button(page, "Dry run").click();
  await button(page, "Import 2 services").click();
  await link(page, "See them").click();
  await link(page, "gauge-0042").click();
  await expect(card(page, "Description")).toContainText("Åby");
});

test("the template is guessed from any spreadsheet's export", async ({ page }) => {
  const table = "Måler ID,Site,lat,lon\r\nm-1,Åby,55.5,3.5\r\n";
  const exports = {
    "a byte order mark": Buffer.from(`\ufeff${table}`),
    "Windows-1252": Buffer.from(table, "latin1"),
    "UTF-16 with tabs": Buffer.from(`\ufeff${table.replaceAll(",", "\t")}`, "utf16le"),
    "a title": Buffer.from(`Gauges of the harbour\n\n${table}`),
    quotes: Buffer.from(table.replace("Site", '"Site"').replace("Åby", '"Åby, north, by the weir"')),
    "a separator line": Buffer.from(`sep=;\n${table.replaceAll(",", ";").replaceAll(".", ",")}`),
  };
  await open(page, "import");
  for (const [name, buffer] of Object.entries(exports)) {
    await page.getByLabel("CSV file").setInputFiles({ name, mimeType: "text/csv", buffer });
    await expect(page.getByText(name, { exact: true })).toBeVisible();
    await button(page, "Dry run").click();
    await expect(page.getByLabel("The first row's service"), name).toContainText(
      /"m-1".*"Åby.*\[55.5, 3.5\]/s,
    );
  }
  const buffer = Buffer.from("id,A_LAT,B_LNG,B_LAT,A_LNG\nroad,55.1,3.2,55.2,3.1\n");
  await page.getByLabel("CSV file").setInputFiles({ name: "ends.csv", mimeType: "text/csv", buffer });
  await button(page, "JSON").click();
  await expect(page.getByLabel("Template")).toContainText('[["{A_LAT}", "{A_LNG}"], ["{B_LAT}", "{B_LNG}"]]');
});

test("a service whose id is a long IRI is listed by its last part", async ({ page, server }) => {
  const id = "https://sensors.example/harbour/gauges#weir-7";
  await server.post("services", { id, observes: ["level"] });
  await open(page, "services");
  await link(page, "weir-7").click();
  await expect(card(page, "Description")).toContainText(id);
});

test("services are searched, filtered and picked on the map, and each shows its story", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await server.post("requests", SLOW);
  await drive(server, "quay", 47);
  await server.post("qos", [
    { service: "bridge-loop", status: "down" },
    { service: "quay-radar", accuracy: 0.98 },
  ]);
  await open(page, "services");
  const listed = card(page, "Directory").getByRole("link");
  await expect(listed).toHaveText(["bridge-loop", "bridge-radar", "quay-loop", "quay-radar"]);
  await button(page, "Down 1").click();
  await expect(listed).toHaveText(["bridge-loop"]);
  await button(page, "All").click();
  await page.getByRole("searchbox").fill("quay radar");
  await expect(listed).toHaveText(["quay-radar"]);
  await page.reload();
  await expect(listed).toHaveText(["quay-radar"]);

  // The one service that is left lies in the middle of the map.
  const map = page.getByRole("application");
  await expect(async () => {
    await map.hover({ position: { x: 5, y: 5 } });
    await map.hover();
    await expect(page.locator(".readout")).toHaveText("quay-radar Up", { timeout: 1000 });
  }).toPass();
  await map.click();
  await expect(headline(page)).toHaveText("quay-radar");
  await expect(card(page, "Readings")).toContainText("speed 47");
  await expect(card(page, "Quality").getByRole("row", { name: /^Accuracy/ })).toHaveText(
    /98%Reported.*(ago|just now)/,
  );
  await expect(card(page, "Stand-ins")).toContainText("quay-loop");
  await expect(card(page, "Used by")).toContainText("slow");
  await expect(card(page, "RDF")).toContainText("el:Service");

  await page.getByLabel("New mode").selectOption("maintenance");
  await button(page, "Apply").click();
  await expect(page.locator(".pill")).toHaveText("Maintenance");
  await expect(card(page, "Used by")).toContainText("No plan has it");
});

test("a mapping is previewed and stored, and a bad row is listed with its reason", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await open(page, "mappings");
  await page
    .getByLabel("Message", { exact: true })
    .fill('[{"unit": "quay", "v": 215}, {"unit": "moon", "v": 1}]');
  await button(page, "JSON").click();
  await page
    .getByLabel("Mapping", { exact: true })
    .fill('{"service": "{unit}-loop", "fields": {"speed": {"path": "v", "scale": 0.1}}}');
  await button(page, "Preview").click();
  await expect(card(page, "What the message would give")).toContainText(/quay-loop.*speed 21\.5.*moon-loop/);
  await page.getByLabel("Name of the mapping").fill("acme");
  await button(page, "Save").click();
  await expect(page.getByLabel("Stored mapping")).toHaveValue("acme");

  await open(page, "set-aside");
  await expect(page.getByText("Nothing has been set aside")).toBeVisible();
  await server.post("events?mapping=acme", { unit: "moon", v: 1 });
  await expect(card(page, "Rows set aside")).toContainText(/unknown service.*moon-loop/);
});

test("a preview warns of a formula that gives no value", async ({ page, server }) => {
  await server.post("services", { id: "loop", observes: { density: { formula: "cars / length" } } });
  await open(page, "mappings");
  await page.getByLabel("Message", { exact: true }).fill('{"service": "loop", "cars": 50}');
  await button(page, "Preview").click();
  await expect(card(page, "What the message would give")).toContainText(/Warning.*length/);
});

test("a name that holds HTML stays text, in every view", async ({ page, server }) => {
  const html = "<img src onerror=alert()>/?#%";
  const quoted = JSON.stringify(html);
  const observes = { [html]: "v" };
  await server.post(
    "services",
    [html, `${html}2`].map((id, index) => ({
      id,
      feature: html,
      location: [55.5, 3.5],
      observes,
      qos: { accuracy: 0.99 - index / 100 },
    })),
  );
  await server.post(
    "requests",
    `detect odd for each $x: ${quoted}@$x == ${quoted} as v prefer accuracy 1 clear after 1h`,
  );
  await server.post("events", [
    { service: html, v: html },
    { service: `${html}3`, v: 1 },
  ]);
  await server.post("qos", { service: html, status: "down" });
  const text = new URLSearchParams({ text: `detect other: ${quoted}@${quoted} > 1` });
  for (const address of [
    "",
    "requests",
    "requests/odd",
    `new?${text}`,
    "services",
    "set-aside",
    "hierarchy",
    "load",
    "sparql",
  ]) {
    await open(page, address);
    await expect(page.getByRole("main"), address).toContainText(html);
    await expect(page.locator("main img:not(.cm-widgetBuffer)"), address).toHaveCount(0);
  }
  await open(page, "services");
  await page.getByRole("application").hover();
  await link(page, html).click();
  await expect(headline(page)).toHaveText(html);
  await expect(card(page, "Readings")).toContainText(html);
  await expect(page.locator("main img")).toHaveCount(0);
});

test("long ids that differ only in the middle are told apart", async ({ page, server }) => {
  const ids = [
    ...["07", "08"].map((line) => `plant-north-building-a-line-${line}-oven-temperature-sensor`),
    ...["east", "west"].map((site) => `https://sensors.example/${site}/gauges/level`),
  ];
  await server.post(
    "services",
    ids.map((id) => ({ id, observes: ["level"] })),
  );
  await open(page, "services");
  await expect(card(page, "Directory").getByRole("link")).toHaveText([
    /east.*level/,
    /west.*level/,
    /line-07/,
    /line-08/,
  ]);
});

test("a mark on the map leads to all its services, whatever their features", async ({ page, server }) => {
  const ids = ["cellar", "hall", "roof"];
  await server.post(
    "services",
    ids.map((id) => ({ id, feature: id, location: [55.5, 3.5], observes: ["heat"] })),
  );
  await server.post("qos", { service: "roof", status: "down" });
  await open(page, "services");
  const [map, dialog] = [page.getByRole("application"), page.getByRole("dialog")];
  await expect(async () => {
    await map.click({ timeout: 1000 });
    await expect(dialog).toBeVisible({ timeout: 1000 });
  }).toPass();
  await expect(dialog.getByRole("listitem")).toHaveText([
    "roofDown",
    "cellarNo readings yet",
    "hallNo readings yet",
  ]);
  await expectAccessible(page);
  await link(dialog, "hall").click();
  await expect(headline(page)).toHaveText("hall");
});
