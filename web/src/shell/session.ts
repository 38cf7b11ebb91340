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
  const streams = limited ? (caller?.streams ?? []) : ["*"];
  /** Takes a stream's name, such as `alarms/NAME`. With `*` for the name, it asks about all of them. */
  const covers = (stream: string) =>
    streams.some((own) => (own.endsWith("*") ? stream.startsWith(own.slice(0, -1)) : own === stream));
  /** Takes the start of a name, such as `alarms/`. */
  const coversSome = (family: string) => !limited || streams.some((own) => own.startsWith(family));
  const hasStreamsFor = (view: string) => {
    if (view === "alarms") return coversSome("alarms/") || covers("health");
    return (view !== "new" && view !== "edit") || coversSome("requests/");
  };
  return {
    online,
    caller,
    mayOperate,
    limited,
    covers,
    coversSome,
    mayOpen: (view: string) =>
      hasStreamsFor(view) &&
      (mayOperate || !FOR_OPERATORS.includes(view)) &&
      !(limited && FOR_UNLIMITED.includes(view)),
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
