import { useState } from "preact/hooks";
import { useSession } from "../shell/session";

/** State that outlasts a change of view and a reload. Each token's name has its own. */
export function useKept<Value>(name: string, initial: Value, storage: Storage = sessionStorage) {
  const key = `eventloom.${name}.${useSession().caller?.name ?? ""}`;
  const [value, setValue] = useState<Value>(() => {
    try {
      return JSON.parse(storage.getItem(key) ?? "");
    } catch {
      return initial;
    }
  });
  const keep = (value: Value) => {
    setValue(value);
    try {
      storage.setItem(key, JSON.stringify(value));
    } catch {
      // The storage is full. An older value must not come back in place of this one.
      storage.removeItem(key);
    }
  };
  return [value, keep] as const;
}
