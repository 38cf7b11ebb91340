import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";

type Props = {
  title: string;
  /** Stands in place of the title on the page. */
  headline?: string;
  parent?: { label: string; href: string };
  badge?: ComponentChildren;
  lead?: ComponentChildren;
  actions?: ComponentChildren;
  children: ComponentChildren;
};

export function Page({ title, headline, parent, badge, lead, actions, children }: Props) {
  useTitle(title);
  return (
    <>
      <div class="heading">
        <div>
          {parent && (
            <a class="parent" href={parent.href}>
              ‹ {parent.label}
            </a>
          )}
          <div class="row">
            <h1>{headline ?? title}</h1>
            {badge}
          </div>
          {lead && <p class="muted">{lead}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </div>
      {children}
    </>
  );
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Eventloom`;
  }, [title]);
}
