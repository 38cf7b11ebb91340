import type { ComponentChildren } from "preact";

type Props = {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  /** The content reaches the edges, as a table or a map does. */
  flush?: boolean;
  children: ComponentChildren;
};

export function Card({ title, note, actions, flush, children }: Props) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          {note && <span class="muted small">{note}</span>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      <div class={`body stack ${flush ? "flush" : ""}`}>{children}</div>
    </section>
  );
}
