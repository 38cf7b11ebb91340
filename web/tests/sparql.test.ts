import { readFileSync } from "node:fs";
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

test("an error's caret stands under its place", async ({ page, expectedErrors }) => {
  expectedErrors.push(/400.*sparql/);
  await open(page, `sparql?${new URLSearchParams({ query: "SELECT ?x {\n  ?x ?y }" })}`);
  const quoted = card(page, "Result").getByRole("alert").locator("code");
  expect(await quoted.innerText()).toMatch(/^ {2}\?x \?y }\n {8,9}\^$/);
  await page.getByLabel("Query text").fill("ASK {}");
  await expect(card(page, "Result")).toContainText("out of date");
});

test("a result is downloaded whole, and no cell of its CSV is a formula", async ({ page }) => {
  const values = String.raw`"=1+1" " @SUM(A1)" "-2+3" "a;=1" "say \"hi\", Åby" -5 UNDEF`;
  const numbers = [...Array(30).keys()];
  await open(
    page,
    `sparql?${new URLSearchParams({ query: `SELECT ?v { VALUES ?v { ${values} ${numbers.join(" ")} } }` })}`,
  );
  const download = async (label: string) => {
    const [file] = await Promise.all([page.waitForEvent("download"), button(page, label).click()]);
    return readFileSync(await file.path(), "utf8");
  };
  const cells = ["'=1+1", `"' @SUM(A1)"`, "'-2+3", `"a;'=1"`, '"say ""hi"", Åby"', "-5", ""];
  expect((await download("Download CSV")).split("\r\n")).toEqual(["v", ...cells, ...numbers.map(String), ""]);
  const { bindings } = JSON.parse(await download("Download JSON")).results;
  expect(bindings).toHaveLength(37);
  expect(bindings[0].v.value).toBe("=1+1");
});
