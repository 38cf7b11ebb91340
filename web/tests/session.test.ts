import type { Page } from "@playwright/test";
import { button, card, expect, expectAccessible, headline, link, open, test } from "./rig";
import { drive, registerTown, SLOW } from "./town";

const secret = (name: string) => `the-secret-of-the-${name}`;

async function signIn(page: Page, token: string): Promise<void> {
  await page.getByLabel("Token").fill(token);
  await button(page, "Sign in").click();
}

test.describe("with tokens", () => {
  const tokens = [
    ["admin", "admin"],
    ["guest", "viewer"],
    ["quay", "viewer"],
  ] as const;
  const variables = tokens.flatMap(([name, role]) => [
    [`EVENTLOOM_TOKENS_${name.toUpperCase()}_ROLE`, role],
    [`EVENTLOOM_TOKENS_${name.toUpperCase()}_SECRET`, secret(name)],
  ]);
  test.use({
    launch: {
      env: { ...Object.fromEntries(variables), EVENTLOOM_TOKENS_QUAY_STREAMS: "services/quay-*,notices" },
    },
  });

  test("an empty server offers a viewer nothing that only an operator may do", async ({ page }) => {
    await open(page, "");
    await signIn(page, secret("guest"));
    for (const [view, text] of [
      ["", "Register your sensors"],
      ["services", "No services yet"],
      ["hierarchy", "The hierarchy is empty"],
    ] as const) {
      await expect(link(page, "Overview")).toBeVisible();
      await open(page, view);
      await expect(page.getByText(text)).toBeVisible();
      await expect(page.locator("main a.button")).toHaveCount(0);
    }
  });

  test("sign in at a shared address, see only what the token allows, and sign out", async ({
    page,
    server,
  }) => {
    await registerTown(server);
    await server.post("requests", SLOW);

    await open(page, "requests/slow");
    await expect(headline(page)).toHaveText("Sign in to Eventloom");
    for (const wrong of ["not-a-token-of-this-server", "æøå “pasted”"]) {
      await signIn(page, wrong);
      await expect(page.getByRole("alert")).toContainText("does not know this token");
    }
    await expectAccessible(page);

    await signIn(page, secret("admin"));
    await expect(link(page, "Edit")).toBeVisible();
    await page.reload();
    await expect(headline(page)).toHaveText("slow");
    expect(page.url()).not.toContain("secret");
    await button(page, "Sign out").click();
    await page.reload();

    await signIn(page, secret("guest"));
    await expect(card(page, "Plan")).toContainText("quay-radar");
    await expect(link(page, "Edit")).toHaveCount(0);
    await link(page, "Services").click();
    await expect(page.getByRole("navigation", { name: "Services" }).getByRole("link")).toHaveText([
      "All services",
    ]);
    await open(page, "import");
    await expect(page.getByText("Your token does not cover this")).toBeVisible();
    await button(page, "Sign out").click();

    await signIn(page, secret("quay"));
    const views = page.getByRole("navigation", { name: "Views" }).getByRole("link");
    await expect(views).toHaveText(["Overview", "Requests", "Services", "Report", "SPARQL"]);
    await link(page, "Services").click();
    await expect(card(page, "Directory").getByRole("link")).toHaveText(["quay-loop", "quay-radar"]);
    for (const view of ["", "services/quay-loop", "hierarchy", "load", "sparql"]) {
      await open(page, view);
      await expect(page.getByRole("main")).not.toContainText("bridge");
    }
  });
});

test("reconnect after a server restart", async ({ page, server, expectedErrors }) => {
  await registerTown(server);
  await server.post("requests", SLOW);
  await drive(server, "quay", 11);
  await open(page, "requests/slow");
  const matches = card(page, "Matches").locator("tbody tr");
  await expect(matches).toHaveText([/speed 11/]);

  expectedErrors.push(/net::ERR_(CONNECTION|EMPTY|CONTENT_LENGTH|INCOMPLETE|SOCKET)/);
  await server.kill();
  await expect(page.getByText("Disconnected")).toBeVisible();
  await expect(page.getByRole("alert")).toContainText("The server does not answer");
  await expect(matches, "what was known stays").toHaveText([/speed 11/]);
  await expectAccessible(page);

  await server.start();
  await expect(page.getByRole("alert")).toHaveCount(0);
  await drive(server, "quay", 12);
  await expect(matches).toHaveText([/speed 12/, /speed 11/]);
});
