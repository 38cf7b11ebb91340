import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Identity, Overview } from "../api/types";

/** What seldom changes. It is apart from the overview so that a view is not drawn again every second. */
type Session = ReturnType<typeof sessionOf>;

const INPUTS = ["import", "connections", "mappings", "set-aside"];
const FOR_OPERATORS = ["new", "edit", ...INPUTS];
const FOR_UNLIMITED = ["hierarchy", "load", "cluster", ...INPUTS];

export function sessionOf(identity: Identity | undefined, online: boolean) {
  const caller = identity?.caller;
  const mayOperate = caller?.role === "operator" || caller?.role === "admin";
  const limited = caller?.limited ?? true;
  return {
    online,
    caller,
    mayOperate,
    limited,
    mayOpen: (view: string) =>
      (mayOperate || !FOR_OPERATORS.includes(view)) && !(limited && FOR_UNLIMITED.includes(view)),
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
