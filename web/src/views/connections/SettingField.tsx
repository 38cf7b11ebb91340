import type { Setting } from "../../api/types";
import { CheckField, type FieldProps, TextField } from "../../forms/Fields";

/** A text, or the name of a secret in the server's configuration. */
export function SettingField({ label, hint, required, value, onChange }: FieldProps<Setting>) {
  const named = typeof value === "object" ? value : null;
  return (
    <div class="stack tight">
      {named ? (
        <div class="fields">
          <TextField
            required
            label={`${label}: name of the secret`}
            value={named.secret}
            onChange={(secret = "") => onChange({ ...named, secret })}
          />
          <TextField
            label="Text before the secret"
            value={named.prefix}
            onChange={(prefix) => onChange({ ...named, prefix })}
          />
        </div>
      ) : (
        <TextField
          label={label}
          hint={hint}
          required={required}
          value={value as string | undefined}
          onChange={onChange}
        />
      )}
      <CheckField
        label="Use a secret from the server's configuration"
        value={named !== null}
        onChange={(on) => onChange(on ? { secret: "" } : undefined)}
      />
    </div>
  );
}
