import type { ComponentChildren } from "preact";
import { useTitle } from "../parts/Page";
import logo from "./logo.svg";

/** What stands in place of the dashboard until it can be shown. */
export function Gate({ title, children }: { title: string; children: ComponentChildren }) {
  useTitle(title);
  return (
    <main class="gate">
      <div class="card stack">
        <img src={logo} alt="" width={40} height={40} />
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  );
}
