import type { Page } from "@playwright/test";
import { button, card, expect, expectAccessible, link, open, test } from "./rig";
import { exact, type Sense, Station } from "./station";
import { LOOKS, wear } from "./tour";

const panelOf = (page: Page) => card(page, "Comparison of temperature");
const legendOf = (page: Page) => panelOf(page).getByRole("list", { name: "Legend" }).getByRole("listitem");

/** The values under the pointer, at a share of the chart's width. */
async function readout(page: Page, share: number): Promise<Record<string, number>> {
  const area = panelOf(page).locator(".u-over");
  const width = (await area.boundingBox())?.width ?? 0;
  await area.hover({ position: { x: width * share, y: 50 } });
  await expect(panelOf(page).locator(".readout")).toBeVisible();
  const rows = await panelOf(page).locator(".readout > div:has(strong)").allTextContents();
  return Object.fromEntries(rows.map((row) => [row.replace(/ \S+$/, ""), Number(row.split(" ").at(-1))]));
}

async function expectNotice(page: Page, text: RegExp, tone: string): Promise<void> {
  await open(page, "");
  const notice = card(page, "What happened").getByRole("listitem").filter({ hasText: text });
  await expect(notice.locator(`.mark.${tone}`)).toBeVisible();
}

async function expectAccessibleInAllLooks(page: Page): Promise<void> {
  for (const look of Object.values(LOOKS)) {
    await wear(page, look);
    await expect(page.locator("html")).toHaveAttribute("data-theme", look.colorScheme);
    await expectAccessible(page);
  }
  await wear(page, LOOKS.light);
}

test("a sensor's page tells which readings were filled, who outvoted it, and when it came back", async ({
  page,
  server,
}) => {
  const station = new Station(server, 160);
  const odd = "<b>wall</b>";
  await station.register("mast", {}, { qos: { accuracy: 0.99 } });
  await station.register("roof", {}, { qos: { accuracy: 0.95 } });
  await station.register(odd, {}, { qos: { accuracy: 0.9 } });
  await server.post("requests", "detect warm: temperature@yard > 27 prefer accuracy 1");
  const others = { roof: exact, [odd]: exact };
  await station.record(60, { mast: (truth, step) => (step === 40 ? undefined : truth), ...others });
  await station.record(30, { mast: (truth) => truth + 12, ...others });

  await open(page, "services/mast");
  const panel = panelOf(page);
  await expect(page.locator(".pill.warn")).toHaveText("Outvoted");
  await expect(panel.getByRole("status")).toContainText(/It read 12\s°C more than .*Its readings since .*\d/);
  await expect(link(panel.getByRole("status"), odd)).toBeVisible();
  await expect(panel.getByRole("row", { name: /now/ })).toContainText(/roof.*12\s°C more/);
  await expect(panel.getByRole("row", { name: /roof 1$/ })).toBeVisible();
  await expect(panel).toContainText(/Tolerance±[\d.]+\s°CMeasured period1 minReadings filled in1/);
  await expect(legendOf(page)).toHaveText(["mast", "roof", odd, "Outvoted", "Filled in"]);
  const { mast = 0, roof = 0 } = await readout(page, 0.9);
  expect(mast - roof).toBeCloseTo(12);
  await expectAccessibleInAllLooks(page);

  await station.record(70, { mast: exact, ...others });
  await expect(panel.getByRole("status")).toHaveCount(0);
  await expect(page.locator(".pill")).not.toHaveText("Outvoted");
  await expect(panel.getByRole("row", { name: /12\s°C more/ })).not.toContainText("now");
  await expectNotice(page, /mast is up\. temperature is no longer outvoted/, "good");
});

test("a calibration is explained, charted in one unit, and shown in a match's evidence", async ({
  page,
  server,
}) => {
  const station = new Station(server, 90);
  await station.register("cheap", { calibrate: true }, { qos: { price: 1 } });
  await open(page, "services/cheap");
  const calibration = card(page, "Calibration of temperature");
  await expect(calibration).toContainText("There is nothing to calibrate it against");
  await station.register("lab", { unit: "[degF]" }, { reference: true, qos: { price: 100 } });
  await station.register("spare", { calibrate: true }, { qos: { price: 5 } });
  await expect(calibration).toContainText("It is waiting for enough pairs");

  await server.post("requests", "detect warm: temperature@cheap > 27");
  await station.record(90, {
    cheap: (truth) => truth / 2 + 3,
    spare: (truth) => truth * 2,
    lab: (truth) => truth * 1.8 + 32,
  });
  await expect(calibration).toContainText(/Gain2Offset-6\s°CError0\s°CAge\d+ min/);
  await expect(panelOf(page)).toContainText(/Correlation with the reference1\.00 over \d+ pairs/);
  await expect(legendOf(page)).toHaveText(["cheap", "cheap, raw", "lab, the reference", "spare"]);
  const late = await readout(page, 0.9);
  const truth = late["lab, the reference"] ?? 0;
  expect(late).toEqual({
    cheap: expect.closeTo(truth),
    "cheap, raw": expect.closeTo(truth / 2 + 3),
    "lab, the reference": truth,
    spare: expect.closeTo(truth),
  });
  await expect(async () => {
    const early = await readout(page, 0.02);
    const earlyTruth = early["lab, the reference"] ?? 0;
    expect(earlyTruth).not.toBe(truth);
    expect(early, "the first fit applies to the readings that it was learnt from").toMatchObject({
      cheap: expect.closeTo(earlyTruth),
      "cheap, raw": expect.closeTo(earlyTruth / 2 + 3),
    });
  }).toPass({ timeout: 45_000 });
  await expectAccessibleInAllLooks(page);

  await expectNotice(page, /Calibration of cheap\..*gain 2, offset -6/, "accent");
  await open(page, "requests/warm");
  await button(card(page, "Matches"), /^\d/).first().click();
  await expect(page.getByRole("list", { name: "Evidence" })).toContainText(
    /was 27\.\d\s°C, by cheap, calibrated from a raw 16\.\d+$/,
  );
});

test("a reading is charted with the fit of its own time", async ({ page, server }) => {
  const station = new Station(server, 240);
  await station.register("cheap", { calibrate: true });
  await station.register("lab", {}, { reference: true });
  await station.record(240, { cheap: (truth, step) => truth + (step < 90 ? 4 : 10), lab: exact });
  await open(page, "services/cheap");
  for (const [share, shift] of [
    [0.1, 4],
    [0.98, 10],
  ] as const) {
    await expect(async () => {
      const values = await readout(page, share);
      const truth = values["lab, the reference"] ?? 0;
      expect(values).toMatchObject({
        cheap: expect.closeTo(truth),
        "cheap, raw": expect.closeTo(truth + shift),
      });
    }).toPass({ timeout: 45_000 });
  }
});

test("a useless sensor does not look healthy", async ({ page, server }) => {
  const station = new Station(server, 90);
  await station.register("noise", { calibrate: true });
  await station.register("lab", {}, { reference: true });
  await station.record(90, { noise: (_, step) => 15 + ((step * 7) % 11), lab: exact });
  await open(page, "services/noise");
  await expect(page.locator(".pill.bad")).toHaveText("Useless");
  await expect(panelOf(page).getByRole("alert")).toContainText(/does not follow the reference lab.*pairs/);
  await expect(card(page, "Calibration of temperature")).toContainText("No gain and offset fit");
  await expectAccessibleInAllLooks(page);
  await expectNotice(page, /noise does not follow its reference/, "bad");
});

test("two sensors that disagree are both told of", async ({ page, server }) => {
  const station = new Station(server, 90);
  await station.register("mast");
  await station.register("roof");
  await station.record(90, { mast: (truth, step) => truth + (step < 30 ? 0 : 12), roof: exact });
  await open(page, "services/mast");
  await expect(page.locator(".pill.warn")).toHaveText("Disagrees");
  await link(panelOf(page).getByRole("status"), "roof").click();
  await expect(panelOf(page).getByRole("status")).toContainText("It has long disagreed with mast");
  await expectNotice(page, /disagrees with an equivalent/, "warn");
});

test("a sensor of words is outvoted without a chart", async ({ page, server }) => {
  const station = new Station(server, 40);
  for (const id of ["mast", "roof", "wall"]) await station.register(id, { unit: undefined });
  const word: Sense = () => "mild";
  await station.record(40, { mast: (_, step) => (step < 20 ? "mild" : "cold"), roof: word, wall: word });
  await open(page, "services/mast");
  await expect(panelOf(page).getByRole("status")).toContainText("It read a different value than roof, wall");
  await expect(panelOf(page).locator(".chart")).toHaveCount(0);
});

test("a refusal leads to `combine auto`, and the plan and the evidence name the sensors", async ({
  page,
  server,
}) => {
  const station = new Station(server, 1);
  for (const id of ["mast", "roof", "wall"]) await station.register(id, {}, { qos: { accuracy: 0.9 } });
  await open(page, "new");
  const editor = page.getByLabel("Request text");
  await editor.fill("detect warm: temperature@yard > 15 require accuracy >= 95%");
  await expect(card(page, "No plan for warm").getByRole("status")).toContainText("Add combine auto");

  await editor.press("End");
  await editor.pressSequentially(" combine ");
  await editor.press("Control+Space");
  await expect(page.getByRole("option")).toHaveText(["auto", "median"]);
  await page.getByRole("option", { name: "auto" }).click();
  await expect(editor.getByText("combine auto", { exact: true })).toHaveClass(/keyword/);
  const medians = page.getByRole("list", { name: "Combined signals" });
  const explained = /temperature@yard is the median of mast, roof, wall\. Its accuracy is 97\.2%/;
  await expect(medians).toContainText(explained);

  await editor.press("Control+Enter");
  await expect(card(page, "Plan").locator(medians)).toContainText(explained);
  await station.record(1, { roof: () => 21, wall: () => 40, mast: () => 20 });
  await button(card(page, "Matches"), /^\d/).click();
  await expect(page.getByRole("list", { name: "Evidence" })).toContainText(
    /was 21\s°C, the median of mast, roof, wall/,
  );
  await expectAccessibleInAllLooks(page);
});
