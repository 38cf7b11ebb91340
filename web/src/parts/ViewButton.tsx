import type { ComponentChildren } from "preact";
import { href } from "../shell/address";
import { useSession } from "../shell/session";

type Props = { view: string; query?: Record<string, string>; primary?: boolean; children: ComponentChildren };

/** Leads to a view, and is left out if the token does not cover it. */
export function ViewButton({ view, query, primary, children }: Props) {
  if (!useSession().mayOpen(view)) return null;
  return (
    <a class={`button ${primary ? "primary" : ""}`} href={href(view, undefined, query)}>
      {children}
    </a>
  );
}
