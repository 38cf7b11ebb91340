import type { Scalar } from "../api/types";
import { scalar } from "../words/numbers";

export function Values({ of }: { of: Record<string, Scalar> }) {
  const entries = Object.entries(of);
  if (entries.length === 0) return <span class="muted">none</span>;
  return (
    <>
      {entries.map(([name, value]) => (
        <span key={name} class="value">
          <span class="muted">{name}</span> {scalar(value)}{" "}
        </span>
      ))}
    </>
  );
}
