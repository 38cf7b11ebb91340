import { Page } from "../../parts/Page";
import { Restricted } from "../../parts/Restricted";
import { Brokers } from "./Brokers";
import { Mappings } from "./Mappings";
import { Sources } from "./Sources";
import { Subscriptions } from "./Subscriptions";
import { tabHref } from "./tabs";

const TABS = [
  [
    "brokers",
    "Brokers",
    "The MQTT and NATS servers that sources read from and subscriptions publish to.",
    Brokers,
  ],
  [
    "sources",
    "Sources",
    "Where readings come from: a broker's topic, or an address that is polled.",
    Sources,
  ],
  [
    "mappings",
    "Mappings",
    "Where a vendor's messages keep their values, with a preview of the readings that a message gives.",
    Mappings,
  ],
  ["subscriptions", "Subscriptions", "Where alarms, matches and readings are delivered.", Subscriptions],
] as const;

export function ConnectionsView({ tab, query }: { tab: string | null; query: URLSearchParams }) {
  const [shown, label, lead, Tab] = TABS.find(([one]) => one === tab) ?? TABS[0];
  return (
    <Page title={label} headline="Connections" lead={lead}>
      <Restricted operator unlimited>
        <nav class="tabs" aria-label="Connections">
          {TABS.map(([one, label]) => (
            <a key={one} href={tabHref(one)} aria-current={one === shown ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
        <Tab query={query} />
      </Restricted>
    </Page>
  );
}
