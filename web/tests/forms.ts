import type { Locator, Page } from "@playwright/test";
import { button, expect } from "./rig";

export function field(within: Page | Locator, label: string): Locator {
  return within.getByLabel(label, { exact: true });
}

/** Types into each field, or chooses from it if it is a list. */
export async function fill(within: Page | Locator, values: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(values)) {
    const control = field(within, label);
    if (await control.evaluate((element) => element.tagName === "SELECT")) await control.selectOption(value);
    else await control.fill(value);
  }
}

/** Fills in the open dialog, and saves it. */
export async function save(page: Page, values: Record<string, string> = {}): Promise<void> {
  const dialog = page.getByRole("dialog");
  await fill(dialog, values);
  await button(dialog, "Save").click();
  await expect(dialog).toHaveCount(0);
}

export function chooseTable(page: Page, text: string, name = "sensors.csv"): Promise<void> {
  return page.getByLabel("CSV file").setInputFiles({ name, mimeType: "text/csv", buffer: Buffer.from(text) });
}
