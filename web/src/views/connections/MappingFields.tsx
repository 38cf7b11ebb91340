import type { Mapping } from "../../api/types";
import { binder, type Editing, ListField, More, NumberField, TextField } from "../../forms/Fields";
import { NamedItems } from "../../forms/Items";

type Rule = NonNullable<Mapping["fields"]>[string];

export function MappingFields(props: Editing<Mapping>) {
  const bind = binder(props);
  return (
    <>
      <div class="fields">
        <TextField
          label="Service id"
          hint="Such as probe-{device}. A name in braces is a path, or a part of the topic."
          {...bind("service")}
        />
        <TextField label="Topic pattern" hint="Such as acme/{device}/up." {...bind("topic")} />
      </div>
      <NamedItems<Rule>
        legend="Fields (with none, the message's own)"
        noun="field"
        nameLabel="Field"
        blank=""
        {...bind("fields")}
      >
        {(rule) => <RuleFields {...rule} />}
      </NamedItems>
      <More label="Time, records and filters">
        <div class="fields">
          <TimeFields {...bind("time")} />
          <TextField
            label="Path of the records"
            hint="If a message holds a list of them."
            {...bind("records")}
          />
          <TextField label="Path of a message id" hint="Used to detect duplicates." {...bind("id")} />
          <TextField label="Only messages that have" hint="A path." {...bind("only")} />
          <ListField
            label="Topics to ignore"
            hint="Such as */status, with commas between them."
            {...bind("ignore")}
          />
        </div>
        <NamedItems<string>
          legend="Units of the message's own fields"
          noun="unit"
          nameLabel="Field"
          blank=""
          {...bind("units")}
        >
          {({ value, onChange }) => (
            <TextField required label="Unit" value={value} onChange={(unit = "") => onChange(unit)} />
          )}
        </NamedItems>
      </More>
    </>
  );
}

/** Edits a rule in its long form, and gives it back as a bare path if it has nothing else. */
function ruleBinder<Long extends { path?: string }>(
  value: Long | string | undefined,
  onChange: (rule: never) => void,
) {
  return binder<Partial<Long>>({
    value: typeof value === "object" ? value : ({ path: value } as Partial<Long>),
    onChange: ({ path, ...rest }) =>
      onChange(
        (Object.values(rest).some((one) => one != null) ? { path: path ?? "", ...rest } : path) as never,
      ),
  });
}

function RuleFields({ value, onChange }: Editing<Rule>) {
  const bind = ruleBinder<Exclude<Rule, string>>(value, (rule: Rule = "") => onChange(rule));
  return (
    <>
      <TextField required label="Path" placeholder="data.t" {...bind("path")} />
      <TextField label="Unit" {...bind("unit")} />
      <NumberField label="Scale" placeholder="1" {...bind("scale")} />
      <NumberField label="Offset" placeholder="0" {...bind("offset")} />
    </>
  );
}

function TimeFields({ value, onChange }: Editing<Mapping["time"]>) {
  if (Array.isArray(value)) return <ListField label="Paths of the time" value={value} onChange={onChange} />;
  const bind = ruleBinder(value ?? undefined, onChange);
  return (
    <>
      <TextField
        label="Path of the time"
        hint="Or arrival, to ignore the device's clock."
        {...bind("path")}
      />
      <TextField label="Time format" hint="Such as %d/%m/%Y %H:%M, or ms." {...bind("format")} />
      <TextField label="Time zone" placeholder="UTC" {...bind("zone")} />
    </>
  );
}
