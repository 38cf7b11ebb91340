import { useState } from "preact/hooks";
import { Empty } from "../../parts/Empty";
import { Page } from "../../parts/Page";
import { href, offsetOf } from "../../shell/address";
import { useOverview, useSession } from "../../shell/session";
import { amount } from "../../words/numbers";
import { Filters } from "./Filters";
import { LinkedAlarm } from "./LinkedAlarm";
import { Results } from "./Results";
import { Silences } from "./Silences";
import { selectionOf, useAlarms } from "./selection";

type Tab = "requests" | "health" | "silences";

const LEADS: Record<Tab, string> = {
  requests: "What the requests have detected. An alarm stays active until it clears, acknowledged or not.",
  health: "Sensors, requests and connections that have failed. Each clears when its cause has gone.",
  silences:
    "While a silence lasts, its alarms are listed as usual, but no subscriber is notified of new ones.",
};

export function AlarmsView({ query }: { query: URLSearchParams }) {
  const { covers, coversSome, mayOpen, mayOperate } = useSession();
  const [name, setName] = useState("");
  const allowed = { requests: coversSome("alarms/"), health: covers("health"), silences: mayOpen("alarms") };
  const id = query.get("alarm");
  const health = query.get("health") === "true" || (!allowed.requests && !id && !query.has("request"));
  const tab = query.get("tab") === "silences" ? "silences" : health ? "health" : "requests";
  const [selection, by] = [selectionOf(query, health), name.trim() || undefined];
  const signature = (
    <label class="field">
      Your name, for the record
      <input
        value={name}
        maxLength={50}
        placeholder="Optional"
        onInput={(event) => setName(event.currentTarget.value)}
      />
    </label>
  );
  return (
    <Page title="Alarms" lead={LEADS[tab]} actions={mayOperate && allowed[tab] && signature}>
      {mayOpen("alarms") && <Tabs tab={tab} allowed={allowed} />}
      {!allowed[tab] ? (
        <div class="card">
          <Empty icon="lock" title="Your token does not cover these alarms">
            Some may be active. Sign out, and sign in with a token that covers them.
          </Empty>
        </div>
      ) : tab === "silences" ? (
        <Silences offset={offsetOf(query)} by={by} />
      ) : id ? (
        <LinkedAlarm key={id} id={id} health={health} by={by} />
      ) : (
        <>
          <Filters selection={selection} />
          <Results key={tab} selection={selection} offset={offsetOf(query)} by={by} />
        </>
      )}
    </Page>
  );
}

function Tabs({ tab, allowed }: { tab: Tab; allowed: Record<Tab, boolean> }) {
  const { raised, acknowledged } = useOverview().alarms;
  const failures = useAlarms(allowed.health ? { health: true, state: "active", limit: 1 } : null).data?.total;
  const tabs = [
    ["requests", "From requests", {}, raised + acknowledged],
    ["health", "Health", { health: "true" }, failures],
    ["silences", "Silences", { tab: "silences" }, 0],
  ] as const;
  return (
    <nav class="tabs" aria-label="Alarms">
      {tabs
        .filter(([one]) => allowed[one])
        .map(([one, label, query, active]) => (
          <a
            key={one}
            href={href("alarms", undefined, query)}
            aria-current={one === tab ? "page" : undefined}
          >
            {label} {active ? <span class="tag warn">{amount(active)}</span> : null}
          </a>
        ))}
    </nav>
  );
}
