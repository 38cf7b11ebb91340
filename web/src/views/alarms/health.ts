import type { Alarm } from "../../api/types";
import type { Place } from "../../parts/PlaceLink";

/** What a health alarm has in place of a request's name, and its words. */
export const HEALTH_KINDS: ReadonlyMap<string, string> = new Map([
  ["health/sensor", "Failed sensor"],
  ["health/blind", "Blind request"],
  ["health/degraded", "Degraded request"],
  ["health/source", "Source down"],
  ["health/delivery", "Failing delivery"],
  ["health/refused", "Refused delivery"],
  ["health/peer", "Peer down"],
]);

/** Where the cause of an alarm is seen, with the stream that a token needs for that, if there is one. */
export function causeOf({ request, key }: Alarm): { place?: Place; stream?: string } {
  const own = (view: string, subject: string, key?: string | null) => ({
    place: { view, subject, query: { key: key ?? null } },
    stream: `${view}/${subject}`,
  });
  switch (request) {
    case "health/sensor":
      return own("services", key ?? "");
    case "health/blind":
    case "health/degraded": {
      const [, name = "", instance] = /^([^/]*)(?:\/(.*))?$/s.exec(key ?? "") ?? [];
      return own("requests", name, instance);
    }
    case "health/source":
      return { place: { view: "connections", query: { tab: "sources" } } };
    case "health/delivery":
    case "health/refused":
      return { place: { view: "connections", query: { tab: "subscriptions" } } };
    case "health/peer":
      return {};
    default:
      return own("requests", request, key);
  }
}
