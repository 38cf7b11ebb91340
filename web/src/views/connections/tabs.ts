import { href } from "../../shell/address";

export function tabHref(tab: "brokers" | "sources" | "mappings" | "subscriptions", name?: string): string {
  return href("connections", undefined, { tab, name });
}
