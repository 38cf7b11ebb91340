import { answer, api, verbatim } from "../../../api/client";
import { versionedIfAny } from "../../../api/versions";
import { Editor } from "../../../editor/Editor";
import { SPARQL } from "../../../editor/grammars";
import type { Definition } from "../../../forms/DefinitionDialog";
import type { Editing } from "../../../forms/Fields";
import { FormOrJson } from "../../../forms/FormOrJson";
import { objectIn, spread } from "../../../forms/json";
import { Callout } from "../../../parts/Callout";
import { DESCRIPTION_LABELS, DescriptionFields } from "./DescriptionFields";
import type { Description } from "./description";
import { beyondJson, type Rdf, rdfOf } from "./turtle";

/**
 * `json` is the whole description, so the keys that the form lacks are saved as they were read. `turtle` takes its
 * place if the service has RDF that JSON cannot hold. Only a draft that was read has `rdf`.
 */
type Draft = { json: string; turtle?: string; rdf?: Rdf };

export const SERVICE: Definition<Draft> = {
  noun: "service",
  nameLabel: "Id",
  blank: { json: spread({ observes: [{}] }) },
  labels: DESCRIPTION_LABELS,
  async read(id) {
    const found = await versionedIfAny(get(id));
    if (!found) return null;
    const rdf = await rdfOf(found.data.id);
    const json = spread({ ...found.data, id: undefined, live: undefined });
    const turtle = beyondJson(rdf.turtle).length > 0 ? rdf.turtle : undefined;
    return { ...found, data: { json, turtle, rdf } };
  },
  // The server's tag covers only the JSON.
  differ: (one, other) => JSON.stringify(one.rdf) !== JSON.stringify(other.rdf),
  losses: ({ turtle }, { rdf }) => [
    ...(rdf?.losses ?? []),
    ...(rdf && turtle === undefined ? beyondJson(rdf.turtle) : []),
  ],
  async write(id, { json, turtle }, headers) {
    // The text goes as it is, so that the server can say where it is wrong.
    const sent = turtle === undefined ? verbatim(json, "application/json") : verbatim(turtle, "text/turtle");
    const { warnings } = await answer(
      api.PUT("/api/v1/services/{id}", {
        params: { path: { id } },
        ...sent,
        body: { id },
        headers: { ...sent.headers, ...headers },
      }),
    );
    const edited = turtle === undefined && "If-Match" in headers ? objectIn(json) : undefined;
    return { warnings: [...warnings, ...(edited ? leftOver(edited, await answer(get(id))) : [])] };
  },
  Form: ServiceForm,
};

function get(id: string) {
  return api.GET("/api/v1/services/{id}", { params: { path: { id } } });
}

/** A save only adds to what is known of a feature that others describe too. */
function leftOver(sent: Description, stored: Description): string[] {
  const classes = ({ class: names }: Description) => [names ?? []].flat();
  const kept = [
    ...classes(stored)
      .filter((name) => !classes(sent).includes(name))
      .map((name) => `the class \`${name}\``),
    ...(stored.location && !sent.location ? ["a location"] : []),
  ];
  return kept.length > 0
    ? [`the feature \`${stored.feature}\` still has ${kept.join(" and ")}, from other services or RDF`]
    : [];
}

function ServiceForm({ value: { json, turtle }, onChange }: Editing<Draft>) {
  if (turtle === undefined)
    return (
      <FormOrJson<Description> label="Description" value={json} onChange={(json) => onChange({ json })}>
        {(form) => <DescriptionFields {...form} />}
      </FormOrJson>
    );
  return (
    <>
      <Callout tone="accent" title="This service has RDF that the form cannot hold.">
        A save from the form would drop that, so it is edited as Turtle.
      </Callout>
      <div class="framed">
        <Editor
          label="Turtle to save"
          grammar={SPARQL}
          lines={12}
          text={turtle}
          onEdit={(turtle) => onChange({ json, turtle })}
        />
      </div>
      <div class="row">
        <button type="button" class="button compact" onClick={() => onChange({ json })}>
          Use the form, and drop that RDF on saving
        </button>
      </div>
    </>
  );
}
