import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { href } from "../../shell/address";
import { counted, duration } from "../../words/numbers";
import { useCluster } from "./useCluster";

/** Nothing, on a single server. */
export function Workers({ request }: { request: string }) {
  const cluster = useCluster().data;
  if (!cluster) return null;
  const hosts = cluster.nodes.flatMap((node) =>
    node.requests.filter(({ name }) => name === request).map(({ instances }) => ({ node, instances })),
  );
  return (
    <Card flush title="Where it runs">
      {hosts.length === 0 ? (
        <Empty title="No worker runs it now" />
      ) : (
        <ul class="entries">
          {hosts.map(({ node, instances }) => (
            <li key={node.name}>
              <div>
                <a class="name" href={href("cluster", undefined, { node: node.name })}>
                  {node.name}
                </a>{" "}
                <span class="muted">{counted(instances, "instance")}</span>
              </div>
              <span class="muted small">{duration(node.lag_ms)} behind</span>
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
