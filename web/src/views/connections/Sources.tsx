import { answer, api } from "../../api/client";
import type { SourceStatus } from "../../api/types";
import { Prose } from "../../parts/Prose";
import { State } from "../../parts/State";
import type { Column } from "../../parts/Table";
import { Ago } from "../../parts/Time";
import { href } from "../../shell/address";
import { amount } from "../../words/numbers";
import { testBroker } from "./broker";
import { ConnectionList } from "./ConnectionList";
import { useSources } from "./lists";
import { hostOf, Named } from "./Named";
import { SOURCE } from "./source";
import { tabHref } from "./tabs";

const COLUMNS: Column<SourceStatus>[] = [
  {
    title: "Source",
    cell: ({ name, broker, topic, url, every }) => (
      <Named name={name}>{url ? `${hostOf(url)}, every ${every}` : `${topic} on ${broker}`}</Named>
    ),
  },
  {
    title: "Status",
    cell: ({ live }) => (
      <>
        {live.status === "up" && live.accepted + live.duplicate === 0 && live.invalid + live.unrouted > 0 ? (
          <State of="degraded" says="Nothing usable" />
        ) : (
          <State of={live.status} />
        )}
        {live.detail && (
          <span class="cause">
            <Prose text={live.detail} />
          </span>
        )}
      </>
    ),
  },
  {
    title: "Mapping",
    wide: true,
    cell: ({ mapping }) => (mapping ? <a href={tabHref("mappings", mapping)}>{mapping}</a> : "–"),
  },
  {
    title: "Last message",
    number: true,
    wide: true,
    cell: ({ live }) => (
      <span class="muted">{live.last_message ? <Ago time={live.last_message} /> : "none yet"}</span>
    ),
  },
  { title: "Accepted", number: true, wide: true, cell: ({ live }) => amount(live.accepted) },
  {
    title: "Set aside",
    number: true,
    wide: true,
    cell: ({ name, live }) => (
      <a href={href("set-aside", undefined, { origin: `sources/${name}` })}>
        {amount(live.invalid + live.unrouted)}
      </a>
    ),
  },
];

export function Sources() {
  return (
    <ConnectionList
      of={SOURCE}
      from={useSources()}
      columns={COLUMNS}
      advice="Add one to read a broker's topic, or to poll an address. Devices that post their readings need none."
      testOf={({ broker }) => (broker ? () => testBroker(broker) : undefined)}
      passed="The server has connected and logged in to its broker."
      remove={(name) => answer(api.DELETE("/api/v1/sources/{name}", { params: { path: { name } } }))}
      loss={() => "No more readings come from it. Its services stay registered."}
    />
  );
}
