import type { Load } from "../../api/types";
import { Card } from "../../parts/Card";
import { useSession } from "../../shell/session";
import { amount, percent } from "../../words/numbers";

const FATES = [
  ["processed", "Processed", "accent", "evaluated here"],
  ["prefiltered", "Pre-filtered", "accent", "no request could use it"],
  ["forwarded", "Forwarded", "accent", "evaluated by a peer"],
  ["deferred", "Deferred", "warn", "waiting on disk"],
  ["refused", "Refused", "warn", "to be sent again"],
  ["shed", "Shed", "bad", "logged, not evaluated"],
] as const;

export function Fates({ events }: { events: Load["total"]["events"] }) {
  const since = useSession().cluster
    ? "by the live nodes, each since it started"
    : "since the server started";
  return (
    <Card title="Where each event went" note={`${amount(events.received)} received ${since}`}>
      <ul class="fates">
        {FATES.map(([fate, word, tone, meaning]) => {
          const share = events[fate] / Math.max(1, events.received);
          return (
            <li key={fate} class={tone}>
              <h3>{word}</h3>
              <p>
                <strong>{amount(events[fate])}</strong>{" "}
                {share > 0 && <span class="muted">{percent(Math.round(share * 1000) / 1000)}</span>}
              </p>
              <div class="meter">{share > 0 && <div style={{ width: `${share * 100}%` }} />}</div>
              <p class="muted">{meaning}</p>
            </li>
          );
        })}
      </ul>
    </Card>
  );
}
