import type { Scalar } from "../api/types";
import { measured } from "../words/units";

type Props = { of: Record<string, Scalar>; units?: Record<string, string> };

export function Values({ of, units }: Props) {
  const entries = Object.entries(of);
  if (entries.length === 0) return <span class="muted">none</span>;
  const codes = new Map(Object.entries(units ?? {}));
  return (
    <>
      {entries.map(([name, value]) => (
        <Value key={name} name={name} text={measured(value, codes.get(name))} />
      ))}
    </>
  );
}

export function Value({ name, text }: { name: string; text: string }) {
  return (
    <span class="value">
      <span class="muted">{name}</span> {text}{" "}
    </span>
  );
}
