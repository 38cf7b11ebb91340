import { answer, api } from "../../../api/client";
import { runQuery } from "../../sparql/query";

export function turtleOf(id: string, signal?: AbortSignal): Promise<string> {
  const headers = { Accept: "text/turtle" };
  return answer(
    api.GET("/api/v1/services/{id}", { params: { path: { id } }, headers, parseAs: "text", signal }),
  );
}

type Triple = { subject: string; predicate: string; object: string };

/** The server writes each predicate on a line of its own, after a subject or a tab. The service comes first. */
const LINE = /^(?:([^@\s]\S*) |\t)(\S+) ([^\n]*) [;.]$/gm;
const OBJECT = /"(?:\\.|[^"\\])*"\S*|[^\s,]\S*/g;

function triplesOf(turtle: string): Triple[] {
  let subject = "";
  return [...turtle.matchAll(LINE)].flatMap(([, next, predicate = "", objects = ""]) => {
    subject = next ?? subject;
    return [...objects.matchAll(OBJECT)].map(([object]) => ({ subject, predicate, object }));
  });
}

const own = (names: string) => names.split(" ").map((name) => `el:${name}`);

// The predicates and types that a JSON description gives to each kind of node.
const OF_A_SERVICE = [
  ...own("Service id observes pattern feature period silentAfter timeField timeFormat zone dateOrder"),
  ...own("decimalMark reference qualityStream constant"),
  ...own("accuracy availability completeness security latency price energy bandwidth"),
];
const OF_A_PROPERTY = own("property feature field formula unit min max fault calibrate stuck tolerance");
const OF_A_CONSTANT = ["el:name", "rdf:value"];
const OF_A_FEATURE = [
  ...own("Feature name class sameAs equivalentTo kindOf endLatitude endLongitude"),
  "geo:lat",
  "geo:long",
];

const isBlank = (term: string) => term.startsWith("_:");
const isMadeUp = (subject: string) => /^(?:el:|<urn:eventloom:)service:/.test(subject);

/** What the server's Turtle says that no JSON description can, each in a few words. */
export function beyondJson(turtle: string): string[] {
  const triples = triplesOf(turtle);
  const service = triples[0]?.subject;
  const objectsOf = (wanted: string) =>
    new Set(triples.filter(({ predicate }) => predicate === wanted).map(({ object }) => object));
  const [properties, constants] = [objectsOf("el:observes"), objectsOf("el:constant")];
  const [features, subjects] = [objectsOf("el:feature"), new Set(triples.map(({ subject }) => subject))];
  const termsFor = (node: string) => {
    if (node === service) return features.has(node) ? [...OF_A_SERVICE, ...OF_A_FEATURE] : OF_A_SERVICE;
    if (properties.has(node)) return OF_A_PROPERTY;
    if (constants.has(node)) return OF_A_CONSTANT;
    return isBlank(node) ? [] : OF_A_FEATURE;
  };
  const found = triples.flatMap(({ subject, predicate, object }) => {
    const term = predicate === "a" ? object : predicate;
    if (!termsFor(subject).includes(term))
      return isBlank(object) ? `\`${predicate}\`` : `\`${predicate} ${object}\``;
    // JSON names a service by its id alone, and gives it properties of its own.
    if (predicate === "el:id" && !isBlank(subject) && !isMadeUp(subject)) return `its IRI \`${subject}\``;
    if (predicate === "el:observes" && !isBlank(object) && subjects.has(object))
      return `its link to \`${object}\``;
    return [];
  });
  return [...new Set(found)];
}

/** All that a save replaces: `turtle`, and what cannot be sent back in it, each in a few words. */
export type Rdf = { turtle: string; losses: string[] };

/** The server's Turtle leaves out the service's named graphs, and its properties' links to other features. */
export async function rdfOf(id: string): Promise<Rdf> {
  const turtle = await turtleOf(id);
  const triples = triplesOf(turtle);
  const subject = triples[0]?.subject;
  if (!subject) return { turtle, losses: [] };
  const prefixes = [...turtle.matchAll(/^@prefix (.*) \.$/gm)].map(([, prefix]) => `PREFIX ${prefix}`);
  const select = async (query: string) => {
    const result = await runQuery([...prefixes, query].join("\n"));
    return "solutions" in result ? result.solutions.results.bindings : [];
  };
  const service = isBlank(subject)
    ? `?s <urn:eventloom:id> ${JSON.stringify(id)} .`
    : `VALUES ?s { ${subject} }`;
  const shown = triples
    .filter(({ predicate, object }) => /isPropertyOf>?$/.test(predicate) && !isBlank(object))
    .map(({ object }) => object);
  const graphs = await select(`SELECT DISTINCT ?g { ${service} GRAPH ?g { ?s ?p ?o } } ORDER BY ?g`);
  // A save leaves alone a property that another service refers to.
  const links = await select(`SELECT DISTINCT ?p ?is ?f {
    { SELECT ?p {
      ${service} ?s ?observes ?p
      FILTER (STRENDS(STR(?observes), "observes"))
      FILTER NOT EXISTS { ?other ?any ?p FILTER (isIRI(?other) && ?other != ?s) }
    } }
    ?p ?is ?f
    FILTER (STRENDS(STR(?is), "isPropertyOf") && isIRI(?f) && ?f NOT IN (${shown.join(", ")}))
  } ORDER BY ?f ?p`);
  const named = links.filter(({ p }) => p?.type === "uri");
  const blank = links.filter(({ p }) => p?.type !== "uri");
  return {
    turtle: turtle + named.map(({ p, is, f }) => `<${p?.value}> <${is?.value}> <${f?.value}> .\n`).join(""),
    losses: [
      ...graphs.map(({ g }) => `its place in the graph \`${g?.value}\`, as it moves to the unnamed graph`),
      ...blank.map(({ f }) => `a property's link to \`${f?.value}\``),
    ],
  };
}
