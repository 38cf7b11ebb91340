import { answer, api } from "../../api/client";
import type { Setting } from "../../api/types";
import { versionedIfAny } from "../../api/versions";
import type { Definition } from "../../forms/DefinitionDialog";
import {
  binder,
  CheckField,
  type Editing,
  Field,
  ListField,
  More,
  NumberField,
  SelectField,
  TextField,
} from "../../forms/Fields";
import { NamedItems } from "../../forms/Items";
import {
  DESTINATIONS,
  type Destination,
  type Draft,
  draftOf,
  hasBody,
  subscriptionOf,
  takes,
} from "./destinations";
import { BrokerPicker } from "./Pickers";
import { SettingField } from "./SettingField";
import { StreamFields } from "./StreamFields";

const LABELS = {
  url: "Address",
  topic: "Topic",
  filter: "Filter",
  severity: "Severity",
  template: "Template",
  headers: "Headers",
  routing_key: "Integration key",
  to: "Recipients",
  smtp: "Mail server",
  group_wait: "Group within",
  batch: "Entries per call",
  concurrency: "Calls at once",
  signing: "Signing secret",
  jetstream: "Wait until JetStream has stored each message",
};

const SEVERITIES = [
  [undefined, "Any"],
  ["warning", "Warning or higher"],
  ["minor", "Minor or higher"],
  ["major", "Major or higher"],
  ["critical", "Critical"],
] as const;

const BODIES = [
  ["json", "JSON"],
  ["cloudevents", "CloudEvents"],
  ["template", "A template of your own"],
] as const;

export const SUBSCRIPTION: Definition<Draft> = {
  noun: "subscription",
  blank: { stream: "alarms/*", destination: "webhook", body: "json" },
  labels: LABELS,
  async read(name) {
    const found = await versionedIfAny(
      api.GET("/api/v1/subscriptions/{name}", { params: { path: { name } } }),
    );
    return found && { ...found, data: draftOf(found.data) };
  },
  write(name, draft, headers) {
    const params = { path: { name }, query: { after: draft.fromStart ? "0" : undefined } };
    return answer(api.PUT("/api/v1/subscriptions/{name}", { params, headers, body: subscriptionOf(draft) }));
  },
  Form: SubscriptionForm,
};

function SubscriptionForm({ stored, ...props }: Editing<Draft> & { stored?: Draft }) {
  const draft = props.value;
  const bind = binder(props);
  const has = (key: string) => takes(draft, key);
  const labelled = <Key extends keyof typeof LABELS>(key: Key) => ({ label: LABELS[key], ...bind(key) });
  const { severity, destination } = draft;
  const isPager = destination === "pagerduty";
  const address = (
    <SettingField
      required={!isPager}
      hint={isPager ? "By default, PagerDuty's own." : "On a host that the server allows."}
      {...labelled("url")}
    />
  );
  return (
    <>
      <div class="fields">
        <StreamFields {...bind("stream")} />
        {has("severity") && (
          <SelectField<string | undefined>
            {...labelled("severity")}
            options={SEVERITIES}
            value={Array.isArray(severity) ? `Only ${severity.join(", ")}` : severity}
          />
        )}
      </div>
      <div class="fields">
        <SelectField
          label="To"
          options={Object.entries(DESTINATIONS).map(([key, { label }]) => [key as Destination, label])}
          {...bind("destination")}
        />
        {hasBody(draft) && <SelectField label="Body" options={BODIES} {...bind("body")} />}
      </div>
      {has("url") && !isPager && address}
      {has("routing_key") && <SettingField required {...labelled("routing_key")} />}
      {has("to") && <ListField required hint="With commas between them." {...labelled("to")} />}
      {has("broker") && (
        <div class="fields">
          <BrokerPicker {...bind("broker")} />
          <TextField required {...labelled("topic")} />
        </div>
      )}
      {has("template") && (
        <Field label={LABELS.template} hint={'Such as {"text": "{{ summary }}"}.'}>
          {(control) => (
            <textarea
              {...control}
              required
              rows={4}
              value={draft.template ?? ""}
              onInput={(event) => bind("template").onChange(event.currentTarget.value)}
            />
          )}
        </Field>
      )}
      <More>
        {isPager && address}
        <div class="fields">
          <TextField hint={'Such as key == "north".'} {...labelled("filter")} />
          {has("group_wait") && (
            <TextField
              placeholder="2s"
              hint="Entries within this time of each other go into one message."
              {...labelled("group_wait")}
            />
          )}
          {has("smtp") && (
            <TextField
              hint="Its name in the server's configuration, if that has several."
              {...labelled("smtp")}
            />
          )}
          {has("signing") && (
            <TextField hint="Its name in the server's configuration." {...labelled("signing")} />
          )}
          {has("batch") && (
            <NumberField
              min={1}
              max={1000}
              hint="If set, entries are sent as arrays."
              {...labelled("batch")}
            />
          )}
          {has("concurrency") && (
            <NumberField
              min={1}
              max={256}
              placeholder="64"
              hint="1 keeps all entries in order."
              {...labelled("concurrency")}
            />
          )}
        </div>
        {has("headers") && (
          <NamedItems<Setting>
            legend={LABELS.headers}
            noun="header"
            nameLabel="Header"
            blank=""
            {...bind("headers")}
          >
            {({ value, onChange }) => (
              <SettingField required label="Value" value={value} onChange={(value = "") => onChange(value)} />
            )}
          </NamedItems>
        )}
        {has("jetstream") && <CheckField {...labelled("jetstream")} />}
        {!stored && (
          <CheckField label="Also send the past entries that are still kept" {...bind("fromStart")} />
        )}
      </More>
    </>
  );
}
