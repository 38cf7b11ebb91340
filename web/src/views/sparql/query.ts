import { answer, api, verbatim } from "../../api/client";

/** The W3C's SPARQL 1.1 Query Results JSON Format. */
export type Term = {
  type: "uri" | "literal" | "bnode";
  value: string;
  datatype?: string;
  "xml:lang"?: string;
};
export type Solutions = { head: { vars: string[] }; results: { bindings: Partial<Record<string, Term>>[] } };

export type Result = { ms: number } & ({ solutions: Solutions } | { truth: boolean } | { turtle: string });

/** It is sent as a query, so a link that someone shares can never run an update. */
export async function runQuery(text: string, signal?: AbortSignal): Promise<Result> {
  const began = performance.now();
  const options = verbatim(text, "application/sparql-query");
  const headers = { ...options.headers, Accept: "application/sparql-results+json, text/turtle" };
  const call = api.POST("/sparql", { ...options, headers, parseAs: "text", signal });
  const body = await answer(call);
  const ms = performance.now() - began;
  if (!(await call).response.headers.get("Content-Type")?.includes("json")) return { ms, turtle: body };
  const parsed: Solutions | { boolean: boolean } = JSON.parse(body);
  return "boolean" in parsed ? { ms, truth: parsed.boolean } : { ms, solutions: parsed };
}
