import { answer, api } from "../../api/client";
import type { SubscriptionStatus } from "../../api/types";
import { type Directory, useDirectory } from "../../api/useDirectory";
import { Prose } from "../../parts/Prose";
import { State } from "../../parts/State";
import type { Column } from "../../parts/Table";
import { amount, counted } from "../../words/numbers";
import { ConnectionList } from "./ConnectionList";
import { useSubscriptions } from "./lists";
import { hostOf, Named } from "./Named";
import { Refused } from "./Refused";
import { SUBSCRIPTION } from "./subscription";
import { tabHref } from "./tabs";

const READINGS = "services/";

const columns = (directory: Directory | undefined): Column<SubscriptionStatus>[] => [
  {
    title: "Subscription",
    cell: (one) => (
      <Named name={one.name}>
        {one.stream} to {receiver(one)}
        {one.format !== "json" && ` (${one.format})`}
      </Named>
    ),
  },
  { title: "Status", cell: (one) => <Status subscription={one} directory={directory} /> },
  { title: "Backlog", number: true, wide: true, cell: ({ live }) => amount(live.backlog) },
];

export function Subscriptions({ query }: { query: URLSearchParams }) {
  const subscriptions = useSubscriptions();
  const hasReadings = subscriptions.data?.some(({ stream }) => stream.startsWith(READINGS));
  const directory = useDirectory(hasReadings ? "" : null).data;
  const opened = subscriptions.data?.find(({ name }) => name === query.get("name"));
  return (
    <>
      <ConnectionList
        of={SUBSCRIPTION}
        from={subscriptions}
        columns={columns(directory)}
        advice="Add one to send alarms to a webhook, a chat, a pager, a mailbox or a broker."
        testOf={({ name }) =>
          () =>
            answer(api.POST("/api/v1/subscriptions/{name}/test", { params: { path: { name } } }))
          }
        passed="Its receiver has accepted a test message."
        remove={(name) => answer(api.DELETE("/api/v1/subscriptions/{name}", { params: { path: { name } } }))}
        loss={({ live }) => {
          const waiting = live.backlog + live.refused;
          return `Nothing more is sent to its receiver.${waiting > 0 ? ` ${counted(waiting, "entry", "entries")} will never be delivered.` : ""}`;
        }}
      />
      {opened && <Refused key={opened.name} name={opened.name} />}
    </>
  );
}

function receiver({ url, broker, topic, to }: SubscriptionStatus): string {
  if (broker) return `${topic} on ${broker}`;
  if (to) return [to].flat().join(", ");
  if (!url) return "PagerDuty";
  return typeof url === "string" ? hostOf(url) : `the secret ${url.secret}`;
}

const STATES = {
  ok: ["ok", "OK"],
  lagging: ["lagging", "Lagging"],
  failing: ["down", "Failing"],
  paused: ["paused", "Outputs are off"],
  no_stream: ["degraded", "No such stream"],
} as const;

/**
 * The server says `ok` until a delivery fails, and does not count deliveries. Nothing has been sent if the cursor
 * has not moved or, as a cursor into readings moves with every write, if the service has sent nothing.
 */
function lookWhenOk(
  { stream, live }: SubscriptionStatus,
  directory: Directory | undefined,
): readonly [string, string?] {
  if (live.refused + live.missed > 0) return ["subscription"];
  const service = stream.startsWith(READINGS) ? stream.slice(READINGS.length) : undefined;
  if (live.cursor === "0" || (service && directory?.unheard.has(service)))
    return ["unknown", "Nothing sent yet"];
  return service && !directory ? ["unknown"] : STATES.ok;
}

function Status({
  subscription,
  directory,
}: {
  subscription: SubscriptionStatus;
  directory: Directory | undefined;
}) {
  const { name, live } = subscription;
  const { status, refused, missed, backlog, last_error } = live;
  const [of, says] = status === "ok" ? lookWhenOk(subscription, directory) : STATES[status];
  return (
    <>
      <State of={of} says={says} />{" "}
      {refused > 0 && (
        <a class="refusals" href={tabHref("subscriptions", name)}>
          {amount(refused)} refused
        </a>
      )}
      <span class="cause">
        {status === "failing" && last_error && <Prose text={last_error.detail} />}
        {status !== "ok" && backlog > 0 && ` ${amount(backlog)} waiting.`}
        {missed > 0 && ` ${counted(missed, "entry", "entries")} expired before delivery.`}
      </span>
    </>
  );
}
