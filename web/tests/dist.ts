import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "@playwright/test";

/** These describe the embedded file, and not the one that takes its place. */
const OF_THE_BODY = /^(?:content-(?:type|length|encoding)|transfer-encoding|etag)$/;

/** Gives the browser the page and its assets from a build's folder, under the server's own headers, such as its CSP. */
export async function serveFrom(folder: string, page: Page, origin: string): Promise<void> {
  if (!existsSync(join(folder, "index.html")))
    throw new Error(`DIST names ${folder}, which has no index.html`);
  const embedded = await fetch(origin, { headers: { Accept: "text/html" } });
  const headers = Object.fromEntries([...embedded.headers].filter(([name]) => !OF_THE_BODY.test(name)));
  await page.route(`${origin}/assets/*`, (route) => {
    const path = join(folder, new URL(route.request().url()).pathname);
    return route.fulfill(existsSync(path) ? { path, headers } : { status: 404 });
  });
  // The same address tells a script who is calling.
  await page.route(`${origin}/`, (route) =>
    route.request().isNavigationRequest()
      ? route.fulfill({ path: join(folder, "index.html"), headers })
      : route.fallback(),
  );
}
