import type { Instance } from "../../api/types";
import { ServiceLink } from "../../parts/Links";
import { Clock } from "../../parts/Time";

type Props = { of: NonNullable<Instance["watermark"]> };

const HOLDS: Record<string, string> = {
  delay: "the usual delay of",
  overdue: "an overdue reading of",
  late_readings: "late readings that are being processed",
  backfill: "the filling of its windows from the log",
  deferred_readings: "readings deferred because of overload",
};

export function Watermark({ of: { time, held_by, service } }: Props) {
  // A token that does not cover the service is not told its name.
  const who = service ? <ServiceLink id={service} /> : "a member";
  return (
    <p class="inset muted small">
      Evaluated up to <Clock time={time} />
      {held_by !== "nothing" && `, held back by ${HOLDS[held_by] ?? held_by}`}
      {["delay", "overdue"].includes(held_by) && <> {who}</>}.
    </p>
  );
}
