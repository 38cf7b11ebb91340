// Everything that picks what is shown lives in the address, so that any view can be shared.

import { useEffect, useState } from "preact/hooks";

type Query = Record<string, string | number | null | undefined>;

export type Address = { view: string; subject: string | undefined; query: URLSearchParams };

export function href(view: string, subject?: string, query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `#/${view}${subject === undefined ? "" : `/${encodeURIComponent(subject)}`}${search && `?${search}`}`;
}

export function requestHref(name: string, key?: string | null): string {
  return href("requests", name, { key });
}

/** A running request is offered to others as the service `request/NAME` or `request/NAME/KEY`. */
export function offerId(name: string, key: string | null): string {
  const escaped = name.replaceAll("%", "%25").replaceAll("/", "%2F");
  return `request/${escaped}${key === null ? "" : `/${key}`}`;
}

/** The request behind such an id. */
export function offeredBy(id: string): { name: string; key?: string } | undefined {
  const [, name, key] = /^request\/([^/]+)(?:\/(.*))?$/s.exec(id) ?? [];
  return name ? { name: decode(name), key } : undefined;
}

export function serviceHref(id: string): string {
  const offer = offeredBy(id);
  return offer ? requestHref(offer.name, offer.key) : href("services", id);
}

export function go(target: string): void {
  location.hash = target;
}

/** Changes some parameters, and leaves no step in the browser's history. */
export function amend(changes: Query): void {
  const { view, subject, query } = read();
  history.replaceState(null, "", href(view, subject, { ...Object.fromEntries(query), ...changes }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function useAddress(): Address {
  const [address, setAddress] = useState(read);
  useEffect(() => {
    const follow = () => setAddress(read());
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address;
}

export function offsetOf(query: URLSearchParams, parameter = "offset"): number {
  const offset = Number(query.get(parameter));
  return Number.isSafeInteger(offset) && offset > 0 ? offset : 0;
}

function read(): Address {
  const [, view = "", subject, search] = /^#\/([^/?]*)(?:\/([^?]+)?)?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { view, subject: subject && decode(subject), query: new URLSearchParams(search) };
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
