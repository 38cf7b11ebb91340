import { button, card, expect, open, test } from "./rig";
import { registerTown } from "./town";

const EXACTING = "detect slow: speed@quay < 20 require accuracy >= 97%";

test("a blind request has no accuracy, and the sensor that would restore it is named", async ({
  page,
  server,
}) => {
  await registerTown(server);
  await server.post("requests", EXACTING);
  await server.post("qos", [
    { service: "quay-radar", status: "down" },
    { service: "bridge-loop", status: "down" },
  ]);
  await open(page, "");
  const entry = (id: string) =>
    card(page, "Needs attention")
      .getByRole("listitem")
      .filter({ hasText: new RegExp(`^Down${id}`) });
  await expect(entry("quay-radar")).toContainText("Its return may restore slow.");
  await expect(entry("bridge-loop")).toContainText("It is not in use now.");

  await server.post("qos", { service: "quay-loop", status: "down" });
  await expect(entry("quay-loop")).toContainText("Still needed by 1 plan.");
  await expect(entry("quay-radar")).toContainText("Its return may restore slow.");
  await open(page, "requests/slow");
  await expect(card(page, "Quality")).toContainText("Accuracy nownone while blind");
});

test("a figure that nobody has given is unknown, and a reading has its unit and few digits", async ({
  page,
  server,
}) => {
  await server.post("services", {
    id: "mast",
    observes: { heat: { unit: "°C", field: "t" }, used: { unit: "kWh" } },
    qos: { latency_ms: 119_000 },
  });
  await server.post("events", { service: "mast", t: 100 / 3, used: 1234567.891 });
  await open(page, "services/mast");
  const row = (name: RegExp) => card(page, "Quality").getByRole("row", { name });
  await expect(row(/^Availability/)).toContainText("Availabilityunknown");
  await expect(row(/^Latency/)).toContainText("1 min 59 s");
  const readings = ["t 33.333 °C", "used 1234567.89 kWh"];
  await expect(card(page, "Readings").getByRole("heading", { level: 3 })).toHaveText(readings);
  await button(page, "Table").click();
  await expect(card(page, "Readings").locator(".value")).toHaveText(readings);
});

test("a chart of one reading spans a minute, and its ticks differ", async ({ page, server }) => {
  await server.post("services", { id: "mast", observes: { pressure: { unit: "Pa" } } });
  await server.post("events", { service: "mast", pressure: 101_325 });
  // The labels are painted on a canvas.
  await page.addInitScript(() => {
    const painted: string[] = [];
    const { fillText } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
      painted.push(text);
      fillText.call(this, text, x, y);
    };
    Object.assign(window, { painted });
  });
  await open(page, "services/mast");
  const ticks = async (form: RegExp) =>
    new Set((await page.evaluate<string[]>("painted")).filter((text) => form.test(text))).size;
  await expect.poll(() => ticks(/^\d\d:\d\d:\d\d$/)).toBeGreaterThan(2);
  expect(await ticks(/^\d+\sPa$/)).toBeGreaterThan(1);
});

test("a full last page offers no next one, and a page past the end gives way to the last", async ({
  page,
  server,
}) => {
  await registerTown(server);
  const ghost = (at: number) => ({ service: `ghost-${at}`, speed: 1 });
  await server.post("events", [...Array(25).keys()].map(ghost));
  await open(page, "set-aside");
  const rows = card(page, "Rows set aside").locator("tbody tr");
  await expect(rows).toHaveCount(25);
  await expect(button(page, "Older")).toHaveCount(0);
  await server.post("events", ghost(25));
  await button(page, "Older").click();
  await expect(rows).toHaveText([/ghost-0/]);
  await open(page, "set-aside?cause=none");
  await expect(page.getByText("No row fits")).toBeVisible();

  await open(page, "services?offset=14");
  await expect(card(page, "Directory").getByRole("link")).toHaveCount(4);
});
