import type { ComponentChildren } from "preact";
import { href } from "../shell/address";
import { useSession } from "../shell/session";

/** A view, and what it is to show. */
export type Place = { view: string; subject?: string; query?: Record<string, string | null> };

type Props = { to: Place | undefined; title?: string; children: ComponentChildren };

/** A name that leads to its place, or stands alone if it has none that the token may open. */
export function PlaceLink({ to, title, children }: Props) {
  if (!useSession().mayOpen(to?.view ?? "") || !to) return <strong title={title}>{children}</strong>;
  return (
    <a class="name" href={href(to.view, to.subject, to.query)} title={title}>
      {children}
    </a>
  );
}
