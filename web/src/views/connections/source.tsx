import { answer, api } from "../../api/client";
import type { Source } from "../../api/types";
import { versionedIfAny } from "../../api/versions";
import type { Definition } from "../../forms/DefinitionDialog";
import { binder, CheckField, type Editing, More, NumberField, TextField } from "../../forms/Fields";
import { Choice } from "../../parts/Choice";
import { DESCRIPTION_LABELS, DescriptionFields } from "../service/form/DescriptionFields";
import type { Description } from "../service/form/description";
import { BrokerPicker, MappingPicker } from "./Pickers";

/** It holds the settings of both kinds, so that a change of mind loses none. */
type Draft = Omit<Source, "template"> & {
  kind: "broker" | "polled";
  registers?: boolean;
  template: Description;
};

const KINDS = [
  ["broker", "A broker's topic"],
  ["polled", "A polled address"],
] as const;
const TEMPLATE: Description = { observes: [{}] };

export const SOURCE: Definition<Draft> = {
  noun: "source",
  blank: { kind: "broker", template: TEMPLATE },
  labels: {
    ...DESCRIPTION_LABELS,
    topic: "Topic",
    url: "Address",
    every: "Poll every",
    pages: "Page limit",
    limit: "Device limit",
    template: "Register new devices",
  },
  async read(name) {
    const found = await versionedIfAny(api.GET("/api/v1/sources/{name}", { params: { path: { name } } }));
    if (!found) return null;
    const { name: _name, live: _live, template, ...rest } = found.data;
    return {
      ...found,
      data: {
        ...rest,
        kind: rest.url ? "polled" : "broker",
        registers: template != null,
        template: template ?? TEMPLATE,
      },
    };
  },
  write(name, { kind, registers, template, limit, broker, topic, url, every, pages, ...rest }, headers) {
    const body = {
      ...rest,
      ...(kind === "broker" ? { broker, topic } : { url, every, pages }),
      ...(registers && { template: template as Source["template"], limit }),
    };
    return answer(api.PUT("/api/v1/sources/{name}", { params: { path: { name } }, headers, body }));
  },
  Form: SourceForm,
};

function SourceForm(props: Editing<Draft>) {
  const { kind, registers } = props.value;
  const bind = binder(props);
  return (
    <>
      <div>
        <Choice label="Reads" options={KINDS} value={kind} onChoose={bind("kind").onChange} />
      </div>
      {kind === "broker" ? (
        <div class="fields">
          <BrokerPicker {...bind("broker")} />
          <TextField
            required
            label="Topic"
            hint="Such as acme/+/up, or acme.*.up on NATS."
            {...bind("topic")}
          />
        </div>
      ) : (
        <div class="fields">
          <TextField required label="Address" hint="On a host that the server allows." {...bind("url")} />
          <TextField required label="Poll every" hint="Such as 30s or 5m." {...bind("every")} />
          <NumberField label="Page limit" min={1} placeholder="1000" {...bind("pages")} />
        </div>
      )}
      <MappingPicker
        label="Mapping"
        none="None"
        hint="None is needed for SenML, NGSI, or JSON and CSV with a field named service."
        {...bind("mapping")}
      />
      <More label="Format of the messages">
        <TextField
          label="Content type"
          hint="By default, each message's own."
          suggestions={["application/json", "text/csv", "application/xml", "application/senml+json"]}
          {...bind("content_type")}
        />
      </More>
      <CheckField label="Register new devices" {...bind("registers")} />
      {registers && (
        <>
          <p class="muted small">
            A device that is not yet known becomes a service with this description. <code>{"{id}"}</code> in a
            text stands for its id.
          </p>
          <DescriptionFields {...bind("template")} />
          <NumberField label="Device limit" min={1} placeholder="1000" {...bind("limit")} />
        </>
      )}
    </>
  );
}
