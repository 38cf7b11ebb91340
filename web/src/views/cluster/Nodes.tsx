import type { ComponentChildren } from "preact";
import type { ClusterNode } from "../../api/types";
import { Card } from "../../parts/Card";
import { State } from "../../parts/State";
import { type Column, Table } from "../../parts/Table";
import { Ago } from "../../parts/Time";
import { useOverview } from "../../shell/session";
import { amount, duration, percent } from "../../words/numbers";

const ROLES = { gateway: "Gateway", worker: "Worker", both: "Gateway and worker" };

/** Only a live worker has it. */
function figure(
  title: string,
  show: (node: ClusterNode) => ComponentChildren,
  wide = false,
): Column<ClusterNode> {
  const cell = (node: ClusterNode) =>
    node.role === "gateway" || node.state === "silent" ? <span class="muted">–</span> : show(node);
  return { title, cell, wide, number: true };
}

export function Nodes({ nodes }: { nodes: readonly ClusterNode[] }) {
  const lagging = useOverview().attention.filter(({ kind }) => kind === "lagging");
  const stateOf = ({ name, state }: ClusterNode) =>
    state === "up" && lagging.some(({ subject }) => subject === name) ? "lagging" : state;
  return (
    <Card flush title="Nodes" note="the leader makes all changes, and runs the sources and subscriptions">
      <Table<ClusterNode>
        label="The nodes"
        rows={nodes}
        keyOf={(_, index) => index}
        columns={[
          { title: "Node", cell: (node) => <Name node={node} /> },
          { title: "State", cell: (node) => <State of={stateOf(node)} /> },
          { title: "Since", wide: true, cell: ({ since }) => <Ago time={since} /> },
          figure("Partitions", ({ partitions }) => amount(partitions.length), true),
          figure("Instances", ({ instances }) => amount(instances), true),
          figure("Readings/s", (node) => amount(node.readings_per_second), true),
          figure("Load", ({ busy }) => <Busy share={busy} />),
          figure("Lag", ({ lag_ms }) => duration(lag_ms)),
          new Set(nodes.map(({ version }) => version)).size > 1 && {
            title: "Version",
            cell: ({ version }) => version,
          },
        ]}
      />
    </Card>
  );
}

function Name({ node: { name, role, steward } }: { node: ClusterNode }) {
  return (
    <>
      <strong>{name}</strong> {steward && <span class="steward">Leader</span>}
      <div class="muted small">{ROLES[role]}</div>
    </>
  );
}

function Busy({ share }: { share: number }) {
  return (
    <span class="busy">
      <span class="gauge">
        <span style={{ width: `${share * 100}%` }} />
      </span>
      {percent(Math.round(share * 100) / 100)}
    </span>
  );
}
