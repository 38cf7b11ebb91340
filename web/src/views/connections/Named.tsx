import type { ComponentChildren } from "preact";

/** A connection's name, over what it connects. */
export function Named({ name, children }: { name: string; children: ComponentChildren }) {
  return (
    <div class="connection">
      <strong>{name}</strong> <code class="excerpt">{children}</code>
    </div>
  );
}

/** Only the host, since the rest of an address may hold a credential. */
export function hostOf(url: string): string {
  return URL.canParse(url) ? new URL(url).host : "an address";
}
