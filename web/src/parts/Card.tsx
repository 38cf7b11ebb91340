import type { ComponentChildren } from "preact";

type Props = {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  /** The content reaches the edges, as a table or a map does. */
  flush?: boolean;
  /** It answers something other than what the page now asks. */
  stale?: boolean;
  children: ComponentChildren;
};

export function Card({ title, note, actions, flush, stale, children }: Props) {
  return (
    <section class={`card ${stale ? "stale" : ""}`} aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          {stale && <span class="tag neutral">out of date</span>}
          {note && <span class="muted small">{note}</span>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      <div class={`body stack ${flush ? "flush" : ""}`}>{children}</div>
    </section>
  );
}
