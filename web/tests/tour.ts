import type { Page } from "@playwright/test";

const draft =
  "detect jam-reaches-market:\n  all(speed@harbour < 20, speed@bridge < 20,\n      speed@market < 20 as market) within 2s\n  require accuracy >= 90%\n  prefer accuracy 1\n";

/** Each view of the demo: a name, its address, and something that is there once it has all its data. */
export const DEMO_VIEWS = [
  ["overview", "", ".map canvas"],
  ["alarms", "alarms?state=all", ".card .steady"],
  ["requests", "requests", "tbody tr"],
  ["request", "requests/crossing-jam", ".node"],
  ["request-history", "requests/crossing-jam?tab=history", ".chart canvas"],
  ["request-each", "requests/slowdown", ".node"],
  ["request-alarms", "requests/bad-air", ".node"],
  ["new-request", `new?${new URLSearchParams({ text: draft })}`, "text=logged reading"],
  ["services", "services", ".map canvas"],
  ["service", "services/bridge-radar", ".chart canvas"],
  ["service-compared", "services/park-ozone-1", ".legend"],
  ["import", "import", ".drop"],
  ["connections", "connections", ".empty"],
  ["mappings", "mappings", ".cm-editor"],
  ["set-aside", "set-aside", ".card"],
  ["hierarchy", "hierarchy", ".node"],
  ["report", "report", "tbody tr"],
  ["load", "load", ".chart canvas"],
  ["sparql", "sparql", "tbody tr"],
] as const;

export const EMPTY_VIEWS = [
  ["overview", "", "Register your sensors"],
  ["alarms", "alarms", "No alarm is active"],
  ["silences", "alarms?tab=silences", "Nothing is silenced"],
  ["requests", "requests", "No requests yet"],
  ["new-request", "new", "The plan appears as you type"],
  ["services", "services", "No services yet"],
  ["sources", "connections?tab=sources", "No sources yet"],
  ["subscriptions", "connections?tab=subscriptions", "No subscriptions yet"],
  ["set-aside", "set-aside", "Nothing has been set aside"],
  ["hierarchy", "hierarchy", "The hierarchy is empty"],
  ["report", "report", "No sensor to report on"],
  ["load", "load", "No readings have come"],
  ["sparql", "sparql", "No solutions"],
  ["cluster", "cluster", "This is a single server"],
  ["nowhere", "no/such/page", "Nothing is at this address"],
] as const;

export const LOOKS = {
  light: { colorScheme: "light", width: 1440, height: 900 },
  dark: { colorScheme: "dark", width: 1440, height: 900 },
  narrow: { colorScheme: "light", width: 375, height: 800 },
} as const;

export async function wear(
  page: Page,
  { colorScheme, width, height }: (typeof LOOKS)[keyof typeof LOOKS],
): Promise<void> {
  await page.emulateMedia({ colorScheme });
  await page.setViewportSize({ width, height });
}
