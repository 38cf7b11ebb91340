import type { ComponentChildren } from "preact";
import type { Failure } from "../api/client";
import { Prose } from "./Prose";
import { Mark } from "./State";

const MARKS = { good: "ok", warn: "degraded", bad: "down", accent: "active" };

type Props = { tone: keyof typeof MARKS; title: string; children?: ComponentChildren };

export function Callout({ tone, title, children }: Props) {
  return (
    <div class={`callout ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Mark of={MARKS[tone]} />
      <div>
        <strong>
          <Prose text={title} />
        </strong>{" "}
        {children}
      </div>
    </div>
  );
}

export function Failed({ failure }: { failure: Failure | undefined }) {
  if (!failure) return null;
  const { detail, remedy, line } = failure.problem;
  return (
    <Callout tone="bad" title={line && !/^line \d/.test(detail) ? `Line ${line}: ${detail}` : detail}>
      <Prose text={remedy} />
    </Callout>
  );
}

export function Warnings({ warnings }: { warnings: readonly string[] }) {
  return (
    <>
      {warnings.map((warning) => (
        <Callout key={warning} tone="warn" title="Warning.">
          <Prose text={warning} />
        </Callout>
      ))}
    </>
  );
}
