import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import { useAnswer } from "../../api/useAnswer";
import { type Editing, SelectField, TextField } from "../../forms/Fields";

/** Those that end in a slash are followed by a name. */
const KINDS = [
  ["alarms/*", "The alarms of all requests"],
  ["health", "Health alarms: sensors, sources and deliveries"],
  ["alarms/", "The alarms of one request"],
  ["requests/", "The matches of one request"],
  ["services/", "The readings of one service"],
  ["notices", "Notices"],
] as const;

export function StreamFields({ value, onChange }: Editing<string>) {
  const [kind] =
    KINDS.find(([one]) => (one.endsWith("/") ? value.startsWith(one) : value === one)) ?? KINDS[0];
  const name = value.slice(kind.length);
  const isNamed = kind.endsWith("/");
  const search = kind === "services/" ? name : "";
  const ask = useCallback(
    async (signal: AbortSignal) => {
      const options = { params: { query: { q: search, limit: 20 } }, signal };
      return kind === "services/"
        ? (await answer(api.GET("/api/v1/directory", options))).services.map(({ id }) => id)
        : (
            await answer(api.GET("/api/v1/requests", { params: { query: { brief: true } }, signal }))
          ).requests.map(({ name }) => name);
    },
    [kind, search],
  );
  const names = useAnswer(isNamed ? ask : null, 200).data ?? [];
  return (
    <>
      <SelectField<string> label="Send" options={KINDS} value={kind} onChange={onChange} />
      {isNamed && (
        <TextField
          required
          label={kind === "services/" ? "Service" : "Request"}
          suggestions={names}
          value={name}
          onChange={(name = "") => onChange(kind + name)}
        />
      )}
    </>
  );
}
