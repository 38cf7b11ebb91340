import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { href } from "../../shell/address";
import { useSession } from "../../shell/session";
import { AlarmList } from "./AlarmList";
import { useAlarms } from "./selection";

/** The alarm that a message links to, whatever has become of it. */
export function LinkedAlarm({ id, health, by }: { id: string; health: boolean; by: string | undefined }) {
  const all = (
    <a class="small" href={href("alarms", undefined, { health: health ? "true" : null })}>
      Show all active alarms
    </a>
  );
  const missing = (
    <Empty icon="search" title="There is no such alarm">
      Its request may have been deleted, it may be older than the history that is kept, or your token may not
      cover it.
    </Empty>
  );
  return (
    <Card flush title="The linked alarm" actions={all} stale={!useSession().online}>
      <Loaded from={useAlarms({ id, health })}>
        {(found) => <AlarmList opened found={found} by={by} empty={missing} />}
      </Loaded>
    </Card>
  );
}
