import { field, fill, save } from "./forms";
import { button, card, expect, expectAccessible, headline, open, test } from "./rig";
import type { Server } from "./server";

test("a service is added in a form", async ({ page, server }) => {
  await open(page, "services");
  await button(page, "Add a service").click();
  await fill(page, { Id: "probe/7", Property: "heat", Unit: "°C", Longitude: "3.5", "Accuracy (%)": "99.9" });
  await field(page, "Latitude").pressSequentially("-55.05");
  await expectAccessible(page);
  await save(page);
  await expect(headline(page)).toHaveText("probe/7");
  expect(await server.call("GET", "services/probe%2F7")).toMatchObject({
    observes: { heat: { unit: "Cel" } },
    location: [-55.05, 3.5],
    qos: { accuracy: 0.999 },
  });
});

test("an edit loses nothing that the form does not show, and overwrites no other edit", async ({
  page,
  server,
  expectedErrors,
}) => {
  const loop = {
    id: "loop",
    feature: "quay",
    class: ["Road", "Quay"],
    same_as: "kaj",
    location: [
      [55.5, 3.5],
      [55.6, 3.6],
    ],
    decimal_mark: "comma",
    constants: { length: 511 },
    qos: { accuracy: 0.57, price: 2 },
    observes: [
      { property: "speed", field: "kmh", range: [0, null], fault_values: [-1, "error"], subclass_of: "pace" },
      { property: "speed", field: "back", feature: "bridge", class: "Bridge" },
      { property: "density", formula: "cars / length" },
    ],
  };
  await server.post("services", loop);
  const stored = async () => ({ ...((await server.call("GET", "services/loop")) as object), live: null });
  const before = await stored();
  await open(page, "services/loop");
  await button(page, "Edit").click();
  await field(page, "Unit").first().fill("km/h");
  await field(page, "Unit").first().fill("");
  await save(page, { Period: "5m" });
  expect(await stored()).toEqual({ ...before, period: "5m" });

  expectedErrors.push(/412.*services/);
  await button(page, "Edit").click();
  await fill(page.getByRole("dialog"), { Period: "10m" });
  await server.post("services", { ...loop, period: "1h" });
  await button(page, "Save").click();
  await expect(page.getByText("This service has been changed since")).toBeVisible();
  expect(await stored()).toMatchObject({ period: "1h" });
  await button(page, "Overwrite with mine").click();
  await expect(card(page, "Description")).toContainText("10m");
});

test("a service with RDF of its own is edited as Turtle, and keeps it", async ({ page, server }) => {
  const turtle = `@prefix sosa: <http://www.w3.org/ns/sosa/> . @prefix : <https://sensors.example/> .
    :mast a sosa:Sensor ; :serial "A7" ; sosa:observes :heat ; sosa:hasFeatureOfInterest :quay .`;
  await fetch(`${server.url}/api/v1/services`, {
    method: "POST",
    headers: { "Content-Type": "text/turtle" },
    body: turtle,
  });
  await open(page, "services/mast");
  await button(page, "Edit").click();
  const editor = field(page, "Turtle to save");
  await expect(editor).toContainText("A7");
  await editor.fill((await editor.locator(".cm-line").allTextContents()).join("\n").replace("heat", "wind"));
  await button(page, "Save").click();
  await expect(card(page, "RDF")).toContainText(/wind.*A7|A7.*wind/s);
  expect(await server.call("GET", "services")).toMatchObject({
    services: [{ id: "https://sensors.example/mast" }],
  });
});

const PREFIXES = `PREFIX el: <urn:eventloom:> PREFIX : <https://sensors.example/>
  PREFIX geo: <http://www.w3.org/2003/01/geo/wgs84_pos#>
  PREFIX sosa: <http://www.w3.org/ns/sosa/> PREFIX ssn: <http://www.w3.org/ns/ssn/>`;
const HEAT = 'el:observes [ el:property "heat" ; el:feature "quay" ]';

async function sparql(
  server: Server,
  kind: "query" | "update",
  text: string,
): Promise<{ boolean?: boolean }> {
  const response = await fetch(`${server.url}/sparql`, {
    method: "POST",
    headers: { "Content-Type": `application/sparql-${kind}` },
    body: `${PREFIXES} ${text}`,
  });
  expect(response.ok).toBe(true);
  return kind === "query" ? response.json() : {};
}

const insert = (server: Server, triples: string) => sparql(server, "update", `INSERT DATA { ${triples} }`);
const holds = async (server: Server, triples: string) =>
  (await sparql(server, "query", `ASK { ${triples} }`)).boolean;

test("RDF in Eventloom's own vocabulary outlasts a save, unless the user agrees to lose it", async ({
  page,
  server,
}) => {
  const cases = [
    ["named", `:named a el:Service ; el:id "named" ; ${HEAT}`, "its IRI :named"],
    ["serial", `:serial a el:Service ; el:serial "A7 , 8" ; ${HEAT}`, 'el:serial "A7 , 8"'],
    ["placed", `:placed a el:Service ; geo:lat 55 ; geo:long 3 ; ${HEAT}`, "geo:lat 55"],
    [
      "linked",
      ':linked a el:Service ; el:observes :air . :air el:property "heat" ; el:feature "quay"',
      "its link to :air",
    ],
  ] as const;
  for (const [id, triples, loss] of cases) {
    await insert(server, triples);
    await open(page, `services/${id}`);
    await button(page, "Edit").click();
    await save(page);
    expect(await holds(server, triples), id).toBe(true);

    await button(page, "Edit").click();
    await button(page, /^Use the form/).click();
    const dialog = page.getByRole("dialog");
    await expect(dialog.getByText("Saving may lose").locator("xpath=ancestor::*[@role]")).toContainText(
      new RegExp(loss.replace(/ :(\w+)/, " (:|<https://sensors.example/)$1"), "i"),
    );
    await button(dialog, "Save").click();
    await expect(field(dialog, "Save without these")).toBeFocused();
    expect(await holds(server, triples), id).toBe(true);
    await field(dialog, "Save without these").check();
    await save(page);
    expect(await holds(server, triples), id).toBe(false);
  }
});

test("a property keeps its other features, or the save asks first", async ({ page, server }) => {
  const features = "ssn:isPropertyOf :quay , :bridge";
  const sensor = "a sosa:Sensor ; sosa:hasFeatureOfInterest :quay ; sosa:observes";
  await insert(
    server,
    `:mast ${sensor} :heat . :heat ${features} . :vane ${sensor} [ a :Wind ; ${features} ]`,
  );
  await open(page, "services/mast");
  await button(page, "Edit").click();
  await save(page);
  expect(await holds(server, `:heat ${features}`)).toBe(true);
  await open(page, "services/vane");
  await button(page, "Edit").click();
  await expect(page.getByRole("dialog")).toContainText(
    /property's link to https:..sensors.example.bridge\W*Save without/,
  );
});

test("a save asks before it takes a service out of a named graph", async ({ page, server }) => {
  await insert(
    server,
    `GRAPH :north { :mast a el:Service ; ${HEAT} . [] a el:Service ; el:id "buoy" ; ${HEAT} }`,
  );
  for (const id of ["mast", "buoy"]) {
    await open(page, `services/${id}`);
    await button(page, "Edit").click();
    await expect(page.getByRole("dialog")).toContainText("place in the graph https://sensors.example/north");
    await expectAccessible(page);
    await field(page, "Save without these").check();
    await save(page, { Period: "5m" });
  }
});

test("RDF that is added while the form is open is not lost unasked", async ({ page, server }) => {
  await server.post("services", { id: "probe", observes: ["heat"] });
  await open(page, "services/probe");
  await button(page, "Edit").click();
  await fill(page.getByRole("dialog"), { Period: "5m" });
  const serial = '<urn:eventloom:service:probe> :serial "A7"';
  await insert(server, serial);
  await button(page, "Save").click();
  await expect(page.getByRole("dialog")).toContainText(/Saving may lose.*"A7".*has been changed since/);
  await button(page, "Overwrite with mine").click();
  await expect(field(page, "Save without these")).toBeFocused();
  expect(await holds(server, serial)).toBe(true);
  await field(page, "Save without these").check();
  await button(page, "Overwrite with mine").click();
  await expect(card(page, "Description")).toContainText("5m");
});

test("a class is removed, and a save says so if a shared feature keeps it", async ({ page, server }) => {
  const probe = (id: string, feature: string) => ({ id, feature, class: "Room", observes: ["heat"] });
  await server.post("services", [probe("alone", "attic"), probe("one", "hall"), probe("other", "hall")]);
  await open(page, "services/alone");
  await button(page, "Edit").click();
  await save(page, { Class: "" });
  expect(await server.call("GET", "services/alone")).not.toHaveProperty("class");
  await open(page, "services/one");
  await button(page, "Edit").click();
  await fill(page, { Class: "" });
  await button(page, "Save").click();
  await expect(page.getByRole("dialog")).toContainText("The feature hall still has the class Room");
});

test.describe("in another zone than UTC", () => {
  test.use({ timezoneId: "Asia/Tokyo" });

  test("a mode is given an end, and loses it again", async ({ page, server }) => {
    await server.post("services", { id: "probe", observes: ["heat"] });
    await open(page, "services/probe");
    const mode = card(page, "Mode");
    await fill(mode, { "New mode": "maintenance", Ends: "8h" });
    await button(mode, "Apply").click();
    await expect(mode).toContainText("now maintenance, until");

    const day = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
    await fill(mode, { Ends: "until", Time: `${day}T18:30` });
    await button(mode, "Apply").click();
    await expect(mode).toContainText("18:30:00");
    expect(await server.call("GET", "services/probe")).toMatchObject({
      live: { mode_until: expect.stringContaining(`${day}T09:30`) },
    });

    await fill(mode, { Ends: "" });
    await button(mode, "Apply").click();
    await expect(mode.locator("header")).toHaveText(/now maintenance$/);
  });
});
