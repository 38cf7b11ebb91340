// Not a test: it measures the dashboard against a server with 10,000 generated services and 1,000 matches a second.

import type { Page } from "@playwright/test";
import type { RequestDetails } from "../src/api/types";
import { button, card, link, test } from "./rig";
import type { Server } from "./server";

const ROADS = 5000;
const MATCHES_A_SECOND = 1000;
const SECONDS_A_VIEW = Number(process.env.SECONDS_A_VIEW ?? 15);

type Timings = { tasks: number[]; delays: number[]; responses: number[] };

declare global {
  var timings: Timings;
}

async function build(server: Server): Promise<void> {
  const services = Array.from({ length: 2 * ROADS }, (_, index) => {
    const road = index >> 1;
    const [lat, lon] = [55.4 + Math.floor(road / 80) * 0.002, 3.4 + (road % 80) * 0.0035];
    const location = [[lat, lon], road % 3 ? [lat, lon + 0.003] : [lat + 0.0017, lon]];
    const [kind, accuracy] = index % 2 ? ["loop", 0.95] : ["radar", 0.99];
    return {
      id: `road-${road}-${kind}`,
      feature: `road-${road}`,
      class: "Road",
      location,
      observes: ["speed"],
      qos: { accuracy },
    };
  });
  await server.post("services", services);
  await server.post(
    "requests",
    "detect slow for each $road in Road: speed@$road < 20 as speed require accuracy >= 90% prefer accuracy 1",
  );
  await server.post(
    "qos",
    services.filter((_, index) => index % 49 === 48).map(({ id }) => ({ service: id, status: "down" })),
  );
}

/** Keeps to the rate by the clock, and makes one sensor fail and one recover each second. */
async function feed(server: Server, stop: AbortSignal): Promise<void> {
  const began = Date.now();
  for (let sent = 0, second = 0; !stop.aborted; ) {
    const now = Date.now();
    const due = Math.min(ROADS, Math.floor(((now - began) * MATCHES_A_SECOND) / 1000) - sent);
    const roads = Array.from({ length: due }, () => sent++ % ROADS);
    const time = new Date(now).toISOString();
    if (due > 0)
      await server.post(
        "events",
        roads.flatMap((road) =>
          ["radar", "loop"].map((kind) => ({ service: `road-${road}-${kind}`, time, speed: road % 19 })),
        ),
      );
    if (now - began > 1000 * second) {
      await server.post("qos", [
        { service: `road-${second + 1}-radar`, accuracy: 0.5 },
        { service: `road-${second}-radar`, accuracy: 0.99 },
      ]);
      second += 1;
    }
    await new Promise((resume) => setTimeout(resume, 100));
  }
}

function observe(): void {
  globalThis.timings = { tasks: [], delays: [], responses: [] };
  new PerformanceObserver((list) =>
    timings.tasks.push(...list.getEntries().map((task) => task.duration)),
  ).observe({ type: "longtask" });
  const inputs = { type: "event", durationThreshold: 16 };
  new PerformanceObserver((list) => {
    for (const input of list.getEntries() as PerformanceEventTiming[]) {
      if (!/^(key|pointer(down|up)|click)/.test(input.name)) continue;
      timings.delays.push(input.processingStart - input.startTime);
      timings.responses.push(input.duration);
    }
  }).observe(inputs);
}

async function retype(page: Page, selector: string, text: string): Promise<void> {
  await page.locator(selector).click();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.type(text, { delay: 80 });
}

async function dragMap(page: Page, round: number): Promise<void> {
  await page.locator(".ground").hover();
  const box = await page.locator(".ground").boundingBox();
  await page.mouse.down();
  await page.mouse.move((box?.x ?? 0) + 200, (box?.y ?? 0) + 200, { steps: 15 });
  await page.mouse.up();
  await page
    .locator(".zoom button")
    .nth(round % 2 ? 2 : 0)
    .click();
}

/** Each view, what shows that it is there, and what a user does in it again and again. */
const VIEWS: [string, string, string, (page: Page, round: number) => Promise<unknown>][] = [
  ["Overview", "", ".map canvas", dragMap],
  [
    "Services",
    "services",
    ".map canvas",
    (page, round) => retype(page, "[type=search]", round % 2 ? "road" : `road-${round + 1}`),
  ],
  [
    "A request",
    "requests/slow",
    ".node",
    async (page, round) => {
      await page
        .locator(".instances a")
        .nth(round % 10)
        .click();
      await button(card(page, "Matches"), "All").click();
    },
  ],
  [
    "New request",
    "new",
    ".cm-editor",
    (page, round) => retype(page, ".cm-content", `detect a: speed@road-${round + 10} < 5`),
  ],
  ["Hierarchy", "hierarchy", ".node", (page, round) => retype(page, "[type=search]", `road-${round + 1}`)],
  [
    "Load",
    "load",
    ".chart canvas",
    async (page) => {
      await button(page, "Start one").click();
      await page.keyboard.press("Escape");
    },
  ],
  ["SPARQL", "sparql", "tbody tr", (page) => button(page, "Run the query").click()],
];

test("10,000 services and 1,000 matches a second", async ({ page, server }) => {
  test.setTimeout(0);
  await build(server);
  const stop = new AbortController();
  const feeding = feed(server, stop.signal);
  const matches = async () => ((await server.call("GET", "requests/slow?limit=1")) as RequestDetails).matches;
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  const metric = async (name: string) =>
    (await devtools.send("Performance.getMetrics")).metrics.find((one) => one.name === name)?.value ??
    Number.NaN;
  await page.addInitScript(observe);
  await page.goto("/#/requests");
  await link(page, "slow").waitFor();

  console.log(
    "| View | Matches/s | Shown after | Long tasks | Longest | Worst input delay | Worst input to paint | Main thread | Heap |",
  );
  console.log("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
  // The first view comes again at the end, to show whether the heap has grown.
  for (const [name, address, ready, use] of [...VIEWS, ...VIEWS.slice(0, 1)]) {
    const [before, busyBefore, began] = [await matches(), await metric("TaskDuration"), Date.now()];
    await page.evaluate((address) => {
      globalThis.timings = { tasks: [], delays: [], responses: [] };
      const changed = new Promise((done) =>
        addEventListener("hashchange", () => setTimeout(done), { once: true }),
      );
      location.hash = `#/${address}`;
      return changed;
    }, address);
    await page.waitForFunction((selector) => document.querySelector(selector) !== null, ready);
    const shown = Date.now() - began;
    for (let round = 0; Date.now() - began < SECONDS_A_VIEW * 1000; round++) {
      await use(page, round);
      await page.waitForTimeout(1000);
    }
    const { tasks, delays, responses } = await page.evaluate(() => timings);
    const [found, busy, seconds] = [
      (await matches()) - before,
      (await metric("TaskDuration")) - busyBefore,
      (Date.now() - began) / 1000,
    ];
    await page.screenshot({ path: `test-results/bench/${name}.png` });
    await devtools.send("HeapProfiler.collectGarbage");
    const worst = (all: number[], none: string) =>
      all.length > 0 ? `${Math.round(Math.max(...all))} ms` : none;
    const heap = `${((await metric("JSHeapUsedSize")) / 1e6).toFixed(1)} MB`;
    const cells = [
      name,
      Math.round(found / seconds),
      `${shown} ms`,
      tasks.length,
      worst(tasks, "none"),
      worst(delays, "< 16 ms"),
      worst(responses, "< 16 ms"),
      `${Math.round((100 * busy) / seconds)}%`,
      heap,
    ];
    console.log(`| ${cells.join(" | ")} |`);
  }
  stop.abort();
  await feeding;
});
