import type { ClusterNode } from "../../api/types";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { RequestLink } from "../../parts/Links";
import { Table } from "../../parts/Table";
import { amount } from "../../words/numbers";

const MOST = 50;

type Share = { name: string; instances: number; on: string[] };

export function Shares({ workers }: { workers: readonly ClusterNode[] }) {
  const byName = new Map<string, Share>();
  for (const worker of workers) {
    for (const { name, instances } of worker.requests) {
      const share = byName.get(name) ?? { name, instances: 0, on: [] };
      share.instances += instances;
      share.on.push(`${worker.name} (${amount(instances)})`);
      byName.set(name, share);
    }
  }
  const shares = [...byName.values()].sort(
    (a, b) => b.instances - a.instances || a.name.localeCompare(b.name),
  );
  const note = shares.length > MOST && `the largest ${MOST} of ${amount(shares.length)}`;
  return (
    <Card flush title="Requests" note={note}>
      {shares.length === 0 ? (
        <Empty title={workers.length === 1 ? `None runs on ${workers[0]?.name}` : "None is running"} />
      ) : (
        <Table<Share>
          label="Requests by worker"
          rows={shares.slice(0, MOST)}
          keyOf={({ name }) => name}
          columns={[
            { title: "Request", cell: ({ name }) => <RequestLink name={name} /> },
            { title: "Workers (instances)", cell: ({ on }) => on.join(", ") },
          ]}
        />
      )}
    </Card>
  );
}
