import { useKept } from "../../forms/useKept";

/** The message with which mappings are tried. */
export function useSample() {
  return useKept("sample", { message: "", topic: "" });
}
