import { answer, api } from "../../../api/client";

export function turtleOf(id: string, signal?: AbortSignal): Promise<string> {
  const headers = { Accept: "text/turtle" };
  return answer(
    api.GET("/api/v1/services/{id}", { params: { path: { id } }, headers, parseAs: "text", signal }),
  );
}

/** The server writes each predicate after a subject or a tab, and a type after `a`. */
const TERM = /^(?:[^@\s]\S* |\t)(?:a (.*)|(\S+))/gm;
const OWN = /^(?:el:|geo:(?:lat|long)$|rdf:(?:value|first|rest)$)/;

/** Whether the server's Turtle has a predicate or a type that no JSON description gives. */
export function hasForeignTerms(turtle: string): boolean {
  return [...turtle.matchAll(TERM)].some(([, types, predicate = ""]) =>
    (types?.split(" , ") ?? [predicate]).some((term) => !OWN.test(term)),
  );
}
