// Labelled controls. An empty one has the value undefined, so that its key is left out of what is saved.

import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import "./forms.css";

export type FieldProps<Value> = {
  label: string;
  hint?: ComponentChildren;
  required?: boolean;
  placeholder?: string;
  value: Value | null | undefined;
  onChange: (value: Value | undefined) => void;
};

/** What a form is given: an object, and a way to replace it. */
export type Editing<Value> = { value: Value; onChange: (value: Value) => void };

/** Gives the `value` and `onChange` of one key. The object's other keys stay as they are. */
export function binder<Value extends object>({ value, onChange }: Editing<Value>) {
  return <Key extends keyof Value>(key: Key) => ({
    value: value[key],
    onChange: (part: Value[Key] | undefined) => onChange({ ...value, [key]: part }),
  });
}

type Control = { id: string; "aria-describedby": string | undefined };
type FrameProps = {
  label: string;
  hint?: ComponentChildren;
  children: (control: Control) => ComponentChildren;
};

export function Field({ label, hint, children }: FrameProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && (
        <span id={`${id}-hint`} class="hint">
          {hint}
        </span>
      )}
    </div>
  );
}

type TextProps = FieldProps<string> & {
  type?: "password" | "datetime-local";
  /** Offered while typing. Any other text is taken too. */
  suggestions?: readonly string[];
  /** Why the form cannot be sent with this value. */
  flaw?: string;
};

export function TextField({ label, hint, value, onChange, type, suggestions, flaw, ...rest }: TextProps) {
  return (
    <Field label={label} hint={flaw ?? hint}>
      {(control) => (
        <>
          <input
            {...control}
            {...rest}
            {...(type ? { type } : { list: suggestions && `${control.id}-list` })}
            ref={(input) => input?.setCustomValidity(flaw ?? "")}
            autocomplete={type === "password" ? "new-password" : "off"}
            spellcheck={false}
            value={value ?? ""}
            onInput={(event) => onChange(event.currentTarget.value || undefined)}
          />
          {suggestions && (
            <datalist id={`${control.id}-list`}>
              {suggestions.map((text) => (
                <option key={text} value={text} />
              ))}
            </datalist>
          )}
        </>
      )}
    </Field>
  );
}

/** Keeps a text as it was typed, such as `1.0`, for as long as it stands for the value. */
export function useSpelling<Value>(
  { value, onChange }: Editing<Value>,
  read: (text: string) => Value,
  write: (value: Value) => string,
) {
  const [typed, setTyped] = useState("");
  const type = (text = "") => {
    setTyped(text);
    onChange(read(text));
  };
  return { value: write(read(typed)) === write(value) ? typed : write(value), onChange: type };
}

export function NumberField({
  label,
  hint,
  value,
  onChange,
  ...rest
}: FieldProps<number> & { min?: number; max?: number }) {
  const text = useSpelling<number | undefined>(
    { value: value ?? undefined, onChange },
    (text) => (text === "" ? undefined : Number(text)),
    (number) => String(number ?? ""),
  );
  return (
    <Field label={label} hint={hint}>
      {(control) => (
        <input
          {...control}
          {...rest}
          type="number"
          step="any"
          value={text.value}
          onInput={(event) => text.onChange(event.currentTarget.value)}
        />
      )}
    </Field>
  );
}

/** Several texts, with commas between them. */
export function ListField({
  value,
  onChange,
  ...rest
}: Omit<FieldProps<string | string[]>, "onChange"> & { onChange: (texts: string[] | undefined) => void }) {
  const text = useSpelling(
    { value: [value ?? []].flat(), onChange: (texts) => onChange(texts.length > 0 ? texts : undefined) },
    (text) =>
      text
        .split(",")
        .map((one) => one.trim())
        .filter(Boolean),
    (texts) => texts.join(", "),
  );
  return <TextField {...rest} {...text} />;
}

type SelectProps<Value> = Pick<FieldProps<Value>, "label" | "hint" | "required" | "value"> & {
  options: readonly (readonly [Value, string])[];
  onChange: (value: Value) => void;
};

/** A value that is not among the options is offered too, so that it is neither hidden nor lost. */
export function SelectField<Value extends string | undefined>({
  label,
  hint,
  required,
  value,
  onChange,
  options,
}: SelectProps<Value>) {
  const isListed = options.some(([option]) => (option ?? "") === (value ?? ""));
  const all = isListed ? options : [[value as Value, value ?? "Choose…"] as const, ...options];
  return (
    <Field label={label} hint={hint}>
      {(control) => (
        <select
          {...control}
          required={required}
          value={value ?? ""}
          onChange={(event) => {
            const chosen = all[event.currentTarget.selectedIndex];
            if (chosen) onChange(chosen[0]);
          }}
        >
          {all.map(([option, text]) => (
            <option key={option ?? ""} value={option ?? ""}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function CheckField({ label, value, onChange }: FieldProps<boolean>) {
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={value ?? false}
        onChange={(event) => onChange(event.currentTarget.checked || undefined)}
      />
      {label}
    </label>
  );
}

/** Fields that most users leave alone. */
export function More({ label = "More settings", children }: { label?: string; children: ComponentChildren }) {
  return (
    <details class="more">
      <summary>{label}</summary>
      <div class="stack">{children}</div>
    </details>
  );
}
