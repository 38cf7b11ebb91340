import { answer, api } from "../../api/client";
import type { BrokerStatus, SourceStatus } from "../../api/types";
import { State } from "../../parts/State";
import { useSession } from "../../shell/session";
import { counted } from "../../words/numbers";
import { BROKER, testBroker } from "./broker";
import { ConnectionList } from "./ConnectionList";
import { useBrokers, useSources, useSubscriptions } from "./lists";
import { Named } from "./Named";

export function Brokers() {
  const isAdmin = useSession().caller?.role === "admin";
  const [sources, subscriptions] = [useSources().data, useSubscriptions().data];
  const using = <User extends { broker?: string | null }>(
    users: User[] | undefined,
    { name }: BrokerStatus,
  ) => users?.filter(({ broker }) => broker === name) ?? [];
  return (
    <ConnectionList
      of={BROKER}
      from={useBrokers()}
      mayAdd={isAdmin}
      mayChange={({ configured }) => isAdmin && !configured}
      advice={isAdmin ? "Add one, then a source that reads a topic of it." : "An administrator can add one."}
      columns={[
        {
          title: "Broker",
          cell: ({ name, url, configured }) => (
            <Named name={name}>
              {url}
              {configured && ", from the configuration"}
            </Named>
          ),
        },
        { title: "Status", cell: (broker) => <Status sources={using(sources, broker)} /> },
        {
          title: "Login",
          wide: true,
          cell: ({ username, has_password }) =>
            [username, has_password && "with a password"].filter(Boolean).join(", ") || "–",
        },
        {
          title: "Used by",
          wide: true,
          cell: (broker) =>
            sources &&
            subscriptions &&
            `${counted(using(sources, broker).length, "source")}, ${counted(using(subscriptions, broker).length, "subscription")}`,
        },
      ]}
      testOf={({ name }) =>
        () =>
          testBroker(name)
        }
      passed="The server has connected and logged in."
      remove={(name) => answer(api.DELETE("/api/v1/brokers/{name}", { params: { path: { name } } }))}
      loss={() => "Its address and password are removed. A broker that is in use cannot be deleted."}
    />
  );
}

/** Only sources hold a connection open, so without one nothing is known. */
function Status({ sources }: { sources: SourceStatus[] }) {
  const status = ["down", "connecting", "paused", "up"].find((one) =>
    sources.some(({ live }) => live.status === one),
  );
  if (!status) return <State of="unknown" />;
  return status === "down" ? <State of="source" /> : <State of={status} />;
}
