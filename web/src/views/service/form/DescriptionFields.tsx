import type { ObservationDetails } from "../../../api/types";
import {
  binder,
  CheckField,
  type Editing,
  ListField,
  More,
  NumberField,
  SelectField,
  TextField,
} from "../../../forms/Fields";
import { Items } from "../../../forms/Items";
import { significant } from "../../../words/numbers";
import { COORDINATES, coordinate, type Description, properties } from "./description";

export const DESCRIPTION_LABELS = {
  observes: "Properties",
  period: "Period",
  silent_after: "Silent after",
  location: "Location",
  time_format: "Time format",
  zone: "Time zone",
  stuck: "Stuck after",
  formula: "Formula",
  field: "Field in messages",
};

/** A service's description, without its id. */
export function DescriptionFields(props: Editing<Description>) {
  const { value } = props;
  const bind = binder(props);
  const qos = binder({ value: value.qos ?? {}, onChange: bind("qos").onChange });
  const accuracy = qos("accuracy");
  const degrees = (at: 0 | 1 | 2 | 3) => (
    <NumberField
      label={COORDINATES[at]}
      {...coordinate<number>(value.location, at, bind("location").onChange)}
    />
  );
  return (
    <>
      {value.pattern != null ? (
        <TextField
          required
          label="Pattern"
          value={value.pattern}
          onChange={(text = "") => bind("pattern").onChange(text)}
        />
      ) : (
        <>
          <Items<ObservationDetails>
            legend="Properties"
            noun="property"
            blank={{}}
            value={properties(value.observes)}
            onChange={bind("observes").onChange}
          >
            {(property) => <PropertyFields {...property} />}
          </Items>
          <div class="fields">
            <TextField
              label="Feature"
              hint="The place or thing that it observes. By default, its id."
              {...bind("feature")}
            />
            <ListField label="Class" hint="The kind of feature, such as Freezer." {...bind("class")} />
          </div>
          <div class="fields">
            {degrees(0)}
            {degrees(1)}
          </div>
        </>
      )}
      <div class="fields">
        <TextField label="Period" hint="The time between readings, such as 5m." {...bind("period")} />
        <NumberField
          label="Accuracy (%)"
          min={0}
          max={100}
          value={typeof accuracy.value === "number" ? significant(accuracy.value * 100, 12) : undefined}
          onChange={(percent) =>
            accuracy.onChange(percent === undefined ? undefined : significant(percent / 100, 12))
          }
        />
      </div>
      <More>
        <div class="fields">
          <TextField
            label="Silent after"
            hint="A longer silence is a failure. By default, three periods."
            {...bind("silent_after")}
          />
          <NumberField label="Latency (ms)" min={0} {...qos("latency_ms")} />
          <TextField label="Time field" placeholder="time" {...bind("time")} />
          <TextField label="Time format" hint="Such as %d/%m/%Y %H:%M, or ms." {...bind("time_format")} />
          <TextField label="Time zone" placeholder="UTC" {...bind("zone")} />
          <SelectField
            label="Order of dates"
            options={[
              [undefined, "Not stated"],
              ["dmy", "Day, month, year"],
              ["mdy", "Month, day, year"],
              ["ymd", "Year, month, day"],
            ]}
            {...bind("date_order")}
          />
          {value.pattern == null && (
            <>
              {degrees(2)}
              {degrees(3)}
            </>
          )}
        </div>
        <CheckField label="It is the reference for its equivalents" {...bind("reference")} />
      </More>
    </>
  );
}

function PropertyFields(props: Editing<ObservationDetails>) {
  const bind = binder(props);
  const range = props.value.range ?? [null, null];
  const end = (at: number) => ({
    value: range[at],
    onChange: (limit: number | undefined) => {
      const ends = range.with(at, limit ?? null);
      bind("range").onChange(ends.some((one) => one !== null) ? ends : undefined);
    },
  });
  return (
    <>
      <div class="fields">
        <TextField required label="Property" placeholder="temperature" {...bind("property")} />
        <TextField label="Unit" {...bind("unit")} />
        <TextField
          label="Field in messages"
          placeholder={props.value.formula ? "" : (props.value.property ?? "")}
          {...bind("field")}
        />
      </div>
      <More label="Checks and formula">
        <div class="fields">
          <NumberField label="Lowest valid value" {...end(0)} />
          <NumberField label="Highest valid value" {...end(1)} />
          <TextField label="Stuck after" hint="Such as 30m." {...bind("stuck")} />
          <NumberField label="Tolerance" min={0} {...bind("tolerance")} />
          <TextField label="Formula" hint="In place of a field." {...bind("formula")} />
          <TextField label="Its own feature" {...bind("feature")} />
        </div>
        <CheckField label="Calibrate against a reference" {...bind("calibrate")} />
      </More>
    </>
  );
}
