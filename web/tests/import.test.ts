import { utimesSync, writeFileSync } from "node:fs";
import { chooseTable, field, fill } from "./forms";
import { button, card, expect, expectAccessible, link, open, test } from "./rig";

test("columns are chosen in a form, and the choices outlast files, tabs and a reload", async ({
  page,
  server,
}) => {
  await open(page, "import");
  await chooseTable(page, "No,Where,Kind\n1,cellar,heat\n");
  await fill(page, {
    Id: "typed",
    "Id, as text": "probe-{No}",
    Feature: "{Where}",
    Property: "{Kind}",
    Period: "typed",
    "Period, as text": "5m",
  });
  await expectAccessible(page);
  await link(page, "Set aside").click();
  await link(page, "Import").click();
  await expect(field(page, "Feature")).toHaveValue("{Where}");

  await chooseTable(page, "No,Room,Kind\n1,cellar,heat\n");
  await expect(page.getByText("This table has no column Where")).toBeVisible();
  await page.reload();
  await chooseTable(page, "Kind,Where,No\ndamp,attic,2\n");
  await button(page, "Dry run").click();
  await button(page, "Import 1 service").click();
  await expect(page.getByText("Imported 1 service")).toBeVisible();
  expect(await server.call("GET", "services/probe-2")).toMatchObject({
    feature: "attic",
    observes: ["damp"],
    period: "5m",
  });
  await button(page, "Guess again").click();
  await expect(field(page, "Feature")).toHaveValue("");
});

test("a file that was corrected on disk is asked for again", async ({ page, expectedErrors }) => {
  expectedErrors.push(/400.*imports/);
  const path = test.info().outputPath("sensors.csv");
  writeFileSync(path, "id,lat,lon\na,north,3\n");
  utimesSync(path, 0, 1_000_000);
  await open(page, "import");
  await field(page, "CSV file").setInputFiles(path);
  await button(page, "Dry run").click();
  await expect(page.getByRole("alert")).toContainText("Line 2");
  writeFileSync(path, "id,lat,lon\na,55,3\n");
  await button(page, "Dry run").click();
  await expect(page.getByRole("alert")).toContainText("sensors.csv has changed or moved since you chose it");
  await field(page, "CSV file").setInputFiles(path);
  await expect(page.getByRole("alert")).toHaveCount(0);
  await button(page, "Dry run").click();
  await expect(button(page, "Import 1 service")).toBeVisible();
});

test("an id that merges rows is not guessed, and never gets a green banner", async ({ page }) => {
  const rows = Array.from({ length: 20 }, (_, at) => `site-${at % 4},"s, ${at}"\n`);
  await open(page, "import");
  await chooseTable(page, `Site ID,Serial\n${rows.join("")}`);
  await expect(field(page, "Id")).toHaveValue("{Serial}");
  await fill(page, { Id: "{Site ID}" });
  const outcome = card(page, "3. Check, and import");
  await expect(outcome).toContainText("20 rows have only 4 different ids");
  await button(page, "Dry run").click();
  const anyway = button(page, "Import 4 services anyway");
  await expect(anyway).toBeVisible();
  await expect(outcome).toContainText("20 rows give only 4 services");
  await expect(outcome.locator(".good")).toHaveCount(0);
  await anyway.click();
  await expect(outcome).toContainText(/20 rows give only 4 services.*Imported 4 services/);
  await expect(outcome.locator(".good")).toHaveCount(0);
});

test("every bad row is listed, until the choices change", async ({ page, expectedErrors }) => {
  expectedErrors.push(/400.*imports/);
  await open(page, "import");
  await chooseTable(page, "id,lat,lon\na,north,3\nb,55,3\nc,55,east\nd,south,3\n");
  await button(page, "Dry run").click();
  await expect(page.getByRole("alert")).toContainText(/^Line 2/);
  await expect(field(page, "Further bad rows").getByRole("listitem")).toHaveText([
    /^Line 4.*east/,
    /^Line 5.*south/,
  ]);
  await fill(page, { Latitude: "" });
  await expect(page.getByRole("alert")).toHaveCount(0);
});
