import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Identity, Overview } from "../api/types";

/** What seldom changes. It is apart from the overview so that a view is not drawn again every second. */
type Session = ReturnType<typeof sessionOf>;

export function sessionOf(identity: Identity | undefined, online: boolean) {
  const caller = identity?.caller;
  const mayOperate = caller?.role === "operator" || caller?.role === "admin";
  return {
    online,
    caller,
    mayOperate,
    limited: caller?.limited ?? true,
    demo: identity?.demo ?? false,
    cluster: identity?.cluster ?? false,
    version: identity?.version,
  };
}

export const SessionContext = createContext(sessionOf(undefined, false));
export const OverviewContext = createContext<Overview | null>(null);

export function useSession(): Session {
  return useContext(SessionContext);
}

export function useOverview(): Overview {
  const overview = useContext(OverviewContext);
  if (!overview) throw new Error("views are shown only once there is an overview");
  return overview;
}
