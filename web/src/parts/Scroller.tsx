import type { ComponentChildren } from "preact";

type Props = { label: string; class?: string; children: ComponentChildren };

/** A box that scrolls, also by keyboard. */
export function Scroller({ label, class: extra = "", children }: Props) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys scroll only what has the focus
    <figure class={`scroller ${extra}`} aria-label={label} tabIndex={0}>
      {children}
    </figure>
  );
}
