import { useState } from "preact/hooks";
import { Failure } from "../../api/client";
import { useSession } from "../../shell/session";
import { readTable, type Table } from "./table";

export type Chosen = { file: File; table: Table };

/** By the token's name. A file outlasts a change of view, but a browser gives none back after a reload. */
const latest = new Map<string | null | undefined, Chosen>();

export function useChosenFile() {
  const caller = useSession().caller?.name;
  const [chosen, setChosen] = useState(latest.get(caller));
  const choose = async (file: File) => {
    const chosen = { file, table: readTable(new Uint8Array(await contentOf(file))) };
    latest.set(caller, chosen);
    setChosen(chosen);
  };
  return [chosen, choose] as const;
}

/** A browser refuses to read a file that has changed since it was chosen. */
export function contentOf(file: File): Promise<ArrayBuffer> {
  return file.arrayBuffer().catch(() => {
    const detail = `The file ${file.name} has changed or moved since you chose it`;
    throw new Failure({ status: 0, detail, remedy: "choose it again; your choice of columns is kept" });
  });
}
