import { Empty } from "../../parts/Empty";
import { useOverview, useSession } from "../../shell/session";
import { areStatesCurrent } from "../overview/concerns";
import { isFiltered, type Selection } from "./selection";

/** Says no more than an empty list proves. */
export function NoAlarms({ selection }: { selection: Selection }) {
  const { covers, online } = useSession();
  const isCurrent = areStatesCurrent(useOverview()) && online;
  const { state, health, request } = selection;
  const what = health ? "health alarm" : "alarm";
  if (!health && !covers(`alarms/${request ?? "*"}`))
    return (
      <Empty
        icon="lock"
        title={request ? `Your token does not cover the alarms of ${request}` : "None that your token covers"}
      >
        There may be alarms that it cannot see.
      </Empty>
    );
  if (!isCurrent)
    return (
      <Empty title="Whether there are any is not known">
        The server is not up to date with the readings. The overview says why.
      </Empty>
    );
  if (isFiltered(selection)) return <Empty icon="search" title={`No ${what} passes these filters`} />;
  return (
    <Empty icon="alarm" title={state ? `No ${what} is ${state}` : `No ${what} is on record`}>
      {health
        ? "They are raised when a sensor, a request or a connection fails."
        : "A request raises alarms if it has a clear clause."}
    </Empty>
  );
}
