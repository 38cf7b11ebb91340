import { useState } from "preact/hooks";
import type { ObservationDetails } from "../../api/types";
import { binder, type Editing, type FieldProps, More, SelectField, TextField } from "../../forms/Fields";
import { Items } from "../../forms/Items";
import { COORDINATES, coordinate, type Description, properties } from "../service/form/description";
import { placeholders, placeOf, type Table } from "./table";

/** A description in which a text may stand for a number. */
export type Template = Omit<Description, "qos"> & { qos?: Record<string, string | undefined> };

/** Chooses the column for each part of a description. */
export function ColumnFields({ table, ...props }: Editing<Template> & { table: Table }) {
  const { value } = props;
  const bind = binder(props);
  const qos = binder({ value: value.qos ?? {}, onChange: bind("qos").onChange });
  const degrees = (at: 0 | 1 | 2 | 3) => (
    <ColumnField
      table={table}
      label={COORDINATES[at]}
      {...coordinate<string>(value.location, at, bind("location").onChange)}
    />
  );
  return (
    <>
      <div class="fields">
        <ColumnField
          required
          table={table}
          label="Id"
          hint="The name that its readings give."
          {...bind("id")}
        />
        <ColumnField
          table={table}
          label="Feature"
          hint="The place or thing that it observes."
          {...bind("feature")}
        />
      </div>
      <Items<ObservationDetails>
        legend="What each sensor measures"
        noun="property"
        blank={{}}
        value={properties(value.observes)}
        onChange={bind("observes").onChange}
      >
        {(property) => {
          const bind = binder(property);
          return (
            <div class="fields">
              <ColumnField required table={table} label="Property" {...bind("property")} />
              <ColumnField table={table} label="Unit" {...bind("unit")} />
              <ColumnField table={table} label="Field in messages" {...bind("field")} />
            </div>
          );
        }}
      </Items>
      <div class="fields">
        <ColumnField
          table={table}
          label="Period"
          hint="The time between readings, such as 5m."
          {...bind("period")}
        />
        <ColumnField table={table} label="Accuracy" hint="Such as 0.95 or 95%." {...qos("accuracy")} />
        {degrees(0)}
        {degrees(1)}
      </div>
      <More label="More columns">
        <div class="fields">
          <ColumnField
            table={table}
            label="Class"
            hint="The kind of feature, such as Freezer."
            {...bind("class")}
            value={value.class?.toString()}
          />
          <ColumnField table={table} label="Silent after" {...bind("silent_after")} />
          {degrees(2)}
          {degrees(3)}
          <ColumnField table={table} label="Time field" {...bind("time")} />
          <ColumnField table={table} label="Time zone" {...bind("zone")} />
        </div>
      </More>
    </>
  );
}

const TYPED = "typed";

/** One column, or a text for all rows. That may name columns too, as `loop-{No}` does. */
function ColumnField({
  table: { columns, rows },
  label,
  hint,
  required,
  value,
  onChange,
}: FieldProps<string> & { table: Table }) {
  const [wantsText, setWantsText] = useState(false);
  const text = value == null ? undefined : String(value);
  const [name] = placeholders(text ?? "");
  const isColumn = text === `{${name}}`;
  const isTyped = wantsText || (text !== undefined && !isColumn);
  const options = [...new Set(columns)].filter(Boolean).map((column) => {
    const example = rows[0]?.[placeOf(columns, column)]?.slice(0, 24);
    return [`{${column}}`, example ? `${column} (${example})` : column] as const;
  });
  const choose = (choice: string | undefined) => {
    setWantsText(choice === TYPED);
    if (choice !== TYPED) onChange(choice);
  };
  const type = (text: string | undefined) => {
    setWantsText(true);
    onChange(text);
  };
  return (
    <div class="stack tight">
      <SelectField<string | undefined>
        label={label}
        hint={hint}
        required={required}
        options={[...(required ? [] : [[undefined, "None"] as const]), [TYPED, "Typed text"], ...options]}
        value={isTyped ? TYPED : text}
        onChange={choose}
      />
      {isTyped && (
        <div class="unlabelled">
          <TextField
            required
            label={`${label}, as text`}
            placeholder="Text, or text-{column}"
            value={text}
            onChange={type}
          />
        </div>
      )}
    </div>
  );
}
