import { button, card, expect, open, test } from "./rig";
import { registerTown } from "./town";

test("run a query, share it, and be told what is wrong with another", async ({
  page,
  server,
  expectedErrors,
}) => {
  await registerTown(server);
  await open(page, "sparql");
  const result = card(page, "Result");
  await page
    .getByLabel("Query text")
    .fill("SELECT ?id ?a { ?s el:id ?id ; el:accuracy ?a FILTER(?a > 0.96) } ORDER BY ?id");
  await page.keyboard.press("ControlOrMeta+Enter");
  const rows = ["?id?a", "bridge-radar0.99", "quay-radar0.99"];
  await expect(result.getByRole("row")).toHaveText(rows);
  await page.reload();
  await expect(result.getByRole("row")).toHaveText(rows);

  expectedErrors.push(/400.*sparql/);
  await open(page, `sparql?${new URLSearchParams({ query: "DELETE WHERE { ?s ?p ?o }" })}`);
  await expect(result.getByRole("alert")).toBeVisible();
  expect(await server.call("GET", "directory")).toMatchObject({ total: 4 });
});

test("every example has an answer", async ({ page, server }) => {
  await registerTown(server);
  await server.post("services", [
    { id: "lone", feature: "weir", observes: ["level"] },
    { id: "vendor", pattern: "speed@quay < 5" },
  ]);
  await open(page, "sparql");
  const answers = [
    /quay-loopup0\.95declared/,
    /up6/,
    /1 row.*weirlevel/,
    /vendor.*speed@quay < 5/,
    /No$/,
    /a <urn:eventloom:Service>/,
  ];
  const examples = button(card(page, "Examples"), /./);
  await expect(examples).toHaveCount(answers.length);
  for (const [index, answer] of answers.entries()) {
    await examples.nth(index).click();
    await expect(card(page, "Result")).toContainText(answer);
  }
});
