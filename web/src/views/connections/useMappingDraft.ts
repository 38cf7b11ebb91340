import { useCallback } from "preact/hooks";
import { api } from "../../api/client";
import { usePoll } from "../../api/usePoll";
import { versionedIfAny } from "../../api/versions";
import { spread } from "../../forms/json";
import { useKept } from "../../forms/useKept";
import { useMappings } from "./lists";

/** `version` is that of the stored mapping when the edit began, and null if there was none. */
type Draft = { text: string; name: string; version: string | null };

/** The mapping of this name as it is being edited. The empty name stands for a new one. */
export function useMappingDraft(chosen: string) {
  const [draft, keep] = useKept<Draft | null>(`mapping.${chosen}`, null);
  const all = useMappings();
  const isStored = all.data?.mappings.some(({ name }) => name === chosen) ?? false;
  const ask = useCallback(
    (signal: AbortSignal) =>
      versionedIfAny(api.GET("/api/v1/mappings/{name}", { params: { path: { name: chosen } }, signal })),
    [chosen],
  );
  const polled = usePoll(isStored ? ask : null, 2000);
  const stored = isStored ? polled.data : null;
  const builtIn = all.data?.built_in.find(({ name }) => name === chosen);
  const original = stored?.data ?? (builtIn && { ...builtIn, name: undefined });
  const current = draft ?? {
    text: original ? spread(original) : "",
    name: chosen,
    version: stored?.version ?? null,
  };
  return {
    ...current,
    /** Undefined until it is known, and null if there is none. */
    stored: chosen && !all.data ? undefined : stored,
    failure: all.failure ?? polled.failure,
    isEdited: draft !== null,
    edit: (changes: Partial<Draft>) => keep({ ...current, ...changes }),
    discard: () => keep(null),
  };
}
