import { answer, api, verbatim } from "../../../api/client";
import { versionedIfAny } from "../../../api/versions";
import type { Definition } from "../../../forms/DefinitionDialog";
import { FormOrJson } from "../../../forms/FormOrJson";
import { objectIn, spread } from "../../../forms/json";
import { DESCRIPTION_LABELS, DescriptionFields } from "./DescriptionFields";
import type { Description } from "./description";

/** The draft is the whole description as JSON, so the keys that the form lacks are saved as they were read. */
export const SERVICE: Definition<string> = {
  noun: "service",
  nameLabel: "Id",
  blank: spread({ observes: [{}] }),
  labels: DESCRIPTION_LABELS,
  async read(id) {
    const found = await versionedIfAny(api.GET("/api/v1/services/{id}", { params: { path: { id } } }));
    return found && { ...found, data: spread({ ...found.data, id: undefined, live: undefined }) };
  },
  write(id, text, headers) {
    const description = objectIn(text);
    // A text that is no JSON goes as it is, so that the server can say where it is wrong.
    const sent = verbatim(description ? JSON.stringify({ id, ...description }) : text, "application/json");
    return answer(
      api.PUT("/api/v1/services/{id}", {
        params: { path: { id } },
        ...sent,
        body: { id },
        headers: { ...sent.headers, ...headers },
      }),
    );
  },
  Form: ({ value, onChange }) => (
    <FormOrJson<Description> label="Description" value={value} onChange={onChange}>
      {(form) => <DescriptionFields {...form} />}
    </FormOrJson>
  ),
};
