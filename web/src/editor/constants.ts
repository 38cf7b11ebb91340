import { answer, api } from "../api/client";
import type { Service } from "../api/types";
import { NAME, unquoted } from "./grammars";

const SIGNAL = new RegExp(String.raw`(?<![\p{L}\d_.-])(${NAME})@(\$?${NAME})`, "gu");
const MOST_SERVICES = 3;
const FRESH_MS = 10_000;

let last: { q: string; at: number; services: Promise<Service[]> } | undefined;

/**
 * A few of the services behind the last signal of a text. The vocabulary lists no constants and the whole registry
 * is too much to fetch, but a constant is mostly compared with a signal of its own service.
 */
export function servicesBehind(text: string): Promise<Service[]> {
  const [, property, feature] = [...text.slice(-500).matchAll(SIGNAL)].at(-1) ?? [];
  if (!property || !feature) return Promise.resolve([]);
  const q = [property, ...(feature.startsWith("$") ? [] : [feature])].map(unquoted).join(" ");
  // With no server there is nothing to offer, and the page says why.
  if (last?.q !== q || Date.now() - last.at > FRESH_MS)
    last = { q, at: Date.now(), services: search(q).catch(() => []) };
  return last.services;
}

async function search(q: string): Promise<Service[]> {
  const query = { q, limit: MOST_SERVICES };
  const { services } = await answer(api.GET("/api/v1/directory", { params: { query } }));
  return Promise.all(
    services.map(({ id }) => answer(api.GET("/api/v1/services/{id}", { params: { path: { id } } }))),
  );
}
