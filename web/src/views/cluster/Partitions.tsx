import type { ClusterNode } from "../../api/types";
import { Card } from "../../parts/Card";
import { Mark } from "../../parts/State";
import { amend } from "../../shell/address";
import { counted } from "../../words/numbers";

type Props = { count: number; workers: readonly ClusterNode[]; chosen: ClusterNode | undefined };

/** A row for each worker, in which a partition always has the same place. */
export function Partitions({ count, workers, chosen }: Props) {
  const numbers = Array.from({ length: count }, (_, number) => number);
  const running = new Set(workers.flatMap(({ partitions }) => partitions));
  const idle = count - running.size;
  return (
    <Card
      flush
      title="Partitions"
      note="filled if the worker runs the partition, outlined if it only reads it"
    >
      <ul class="entries partitions">
        {workers.map((worker) => {
          const { name, partitions, reads } = worker;
          const [own, read] = [new Set(partitions), new Set(reads)];
          const others = reads.filter((number) => !own.has(number)).length;
          return (
            <li key={name}>
              <div class="row spread">
                <button
                  type="button"
                  class="button"
                  aria-pressed={worker === chosen}
                  title="Show only its requests"
                  onClick={() => amend({ node: worker === chosen ? null : name })}
                >
                  {name}
                </button>
                <span class="muted small">
                  Runs {counted(own.size, "partition")}
                  {others > 0 && `, and reads ${others} more`}
                </span>
              </div>
              <Strip
                numbers={numbers}
                kindOf={(at) => (own.has(at) ? "runs" : read.has(at) ? "reads" : "")}
              />
            </li>
          );
        })}
        {idle > 0 && (
          <li>
            <span class="state bad">
              <Mark of="unassigned" />
              {counted(idle, "partition")} without a worker
            </span>
            <Strip numbers={numbers} kindOf={(at) => (running.has(at) ? "" : "idle")} />
          </li>
        )}
      </ul>
    </Card>
  );
}

function Strip({ numbers, kindOf }: { numbers: number[]; kindOf: (number: number) => string }) {
  const marked = numbers.filter((number) => !["", "reads"].includes(kindOf(number)));
  return (
    <span class="strip" role="img" aria-label={`Partitions ${marked.join(", ")}`}>
      {numbers.map((number) => (
        <span key={number} class={kindOf(number)} title={`Partition ${number}`} />
      ))}
    </span>
  );
}
