import type { Live } from "../../api/types";
import { Card } from "../../parts/Card";
import { Facts } from "../../parts/Facts";
import { duration } from "../../words/numbers";

export function Timing({ live: { delay_ms: delay, clock_offset_ms: offset } }: { live: Live }) {
  if (delay == null && offset == null) return null;
  return (
    <Card title="Timing" note="from a reading's time to its arrival">
      <Facts
        of={[
          ["Measured delay", delay != null && `${delay < 0 ? "−" : ""}${duration(Math.abs(delay))}`],
          ["Clock offset", offset != null && offsetText(offset)],
        ]}
      />
    </Card>
  );
}

/** It is the least delay, so a clock that is behind cannot be told from a slow link. */
function offsetText(ms: number): string {
  if (ms === 0) return "none";
  return ms < 0 ? `${duration(-ms)} ahead` : `${duration(ms)} behind, or in transit`;
}
