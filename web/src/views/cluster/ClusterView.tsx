import type { Cluster } from "../../api/types";
import { Callout } from "../../parts/Callout";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Page } from "../../parts/Page";
import { Restricted } from "../../parts/Restricted";
import { State } from "../../parts/State";
import { useSession } from "../../shell/session";
import { counted } from "../../words/numbers";
import { Nodes } from "./Nodes";
import { Partitions } from "./Partitions";
import { Shares } from "./Shares";
import { useCluster } from "./useCluster";
import "./cluster.css";

export function ClusterView({ query }: { query: URLSearchParams }) {
  const polled = useCluster();
  const { data } = polled;
  if (!useSession().cluster)
    return (
      <Page title="Cluster">
        <div class="card">
          <Empty icon="cluster" title="This is a single server">
            In a cluster, its nodes and their work are shown here.
          </Empty>
        </div>
      </Page>
    );
  return (
    <Page title="Cluster" badge={data && <State pill of={worst(data)} />} lead={data && summary(data)}>
      <Restricted unlimited>
        <Loaded from={polled}>
          {(cluster) => {
            const workers = cluster.nodes.filter(({ partitions }) => partitions.length > 0);
            const chosen = workers.find(({ name }) => name === query.get("node"));
            return (
              <>
                <Trouble cluster={cluster} />
                <Nodes nodes={cluster.nodes} />
                <div class="columns top">
                  <Partitions count={cluster.partitions} workers={workers} chosen={chosen} />
                  <Shares workers={chosen ? [chosen] : workers} />
                </div>
              </>
            );
          }}
        </Loaded>
      </Restricted>
    </Page>
  );
}

function Trouble({ cluster: { broker, node, unassigned, nodes } }: { cluster: Cluster }) {
  if (!broker.connected)
    return (
      <Callout tone="bad" title={`Node ${node} cannot reach the broker.`}>
        This page shows the last state that the node received. It reconnects by itself.
      </Callout>
    );
  if (unassigned.length === 0) return null;
  const isComing = nodes.some(({ role, state }) => role !== "gateway" && state !== "silent");
  return (
    <Callout
      tone={isComing ? "warn" : "bad"}
      title={`${counted(unassigned.length, "partition has", "partitions have")} no worker.`}
    >
      Readings are kept, and matches follow once {isComing ? "a worker has warmed up" : "you start a worker"}.
    </Callout>
  );
}

function worst({ broker, unassigned, nodes }: Cluster): string {
  if (!broker.connected) return "broker";
  if (unassigned.length > 0) return "unassigned";
  return nodes.some(({ state }) => state === "silent") ? "degraded" : "ok";
}

function summary({ name, node, nodes, broker }: Cluster): string {
  const up = nodes.filter(({ state }) => state === "up").length;
  return `${up} of ${counted(nodes.length, "node")} up in “${name}”, as seen by ${node} through NATS ${broker.version}.`;
}
