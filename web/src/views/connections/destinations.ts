// Which settings each kind of receiver takes. The server refuses any other.

import type { Subscription } from "../../api/types";

export const DESTINATIONS = {
  webhook: { label: "A webhook", takes: ["url", "headers", "signing", "batch", "concurrency"] },
  slack: { label: "Slack", takes: ["url", "headers", "signing", "group_wait"] },
  teams: { label: "Microsoft Teams", takes: ["url", "headers", "signing", "group_wait"] },
  pagerduty: { label: "PagerDuty", takes: ["url", "headers", "signing", "routing_key", "group_wait"] },
  alertmanager: { label: "Alertmanager", takes: ["url", "headers", "signing"] },
  email: { label: "E-mail", takes: ["smtp", "to", "group_wait"] },
  broker: { label: "A broker", takes: ["broker", "topic", "jetstream"] },
} satisfies Record<string, { label: string; takes: (keyof Subscription)[] }>;

export type Destination = keyof typeof DESTINATIONS;

/** It holds the settings of every destination, so that a change of mind loses none. */
export type Draft = Omit<Subscription, "format"> & {
  destination: Destination;
  body: "json" | "cloudevents" | "template";
  /** For a new one: whether it also gets what the stream has kept. */
  fromStart?: boolean;
};

export function hasAlarms(stream: string): boolean {
  return stream === "health" || stream.startsWith("alarms/");
}

/** The others are worded by the server. */
export function hasBody({ destination }: Draft): boolean {
  return destination === "webhook" || destination === "broker";
}

export function takes(draft: Draft, key: string): boolean {
  const isTemplate = hasBody(draft) && draft.body === "template";
  if (key === "stream" || key === "filter") return true;
  if (key === "severity") return hasAlarms(draft.stream);
  if (key === "template") return isTemplate;
  if (key === "batch" && isTemplate) return false;
  return DESTINATIONS[draft.destination].takes.some((one) => one === key);
}

export function draftOf({ format = "json", ...rest }: Subscription): Draft {
  if (format !== "json" && format !== "cloudevents") return { ...rest, destination: format, body: "json" };
  return {
    ...rest,
    destination: rest.broker ? "broker" : "webhook",
    body: rest.template == null ? format : "template",
  };
}

export function subscriptionOf(draft: Draft): Subscription {
  const { stream, destination, body } = draft;
  const envelope = body === "cloudevents" ? body : "json";
  const format = destination === "webhook" || destination === "broker" ? envelope : destination;
  return {
    ...Object.fromEntries(Object.entries(draft).filter(([key]) => takes(draft, key))),
    stream,
    format,
  };
}
