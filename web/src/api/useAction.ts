import { useState } from "preact/hooks";
import { Failure } from "./client";
import { refresh } from "./polling";

/** Runs one write at a time, keeps its failure for display, and brings every view up to date after it. */
export function useAction() {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState<Failure>();
  const run = async (action: () => Promise<unknown>) => {
    if (busy) return;
    setBusy(true);
    setFailure(undefined);
    try {
      await action();
    } catch (error) {
      setFailure(Failure.of(error));
    }
    setBusy(false);
    refresh();
  };
  return { run, busy, failure };
}
