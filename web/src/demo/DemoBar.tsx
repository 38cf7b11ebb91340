import type { ComponentChildren } from "preact";
import "./demo.css";

/** Sets the demo's controls apart from the product's. */
export function DemoBar({ says, children }: { says: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="demo" aria-label="Demo controls">
      <p>
        <span class="tag">Demo</span> {says}
      </p>
      <div class="row">{children}</div>
    </section>
  );
}
