import { lookOf } from "./looks";

/** A state's shape. Without `named`, its word must stand nearby. */
export function Mark({ of, named }: { of: string; named?: boolean }) {
  const { tone, shape, word } = lookOf(of);
  return (
    <svg
      class={`mark ${tone}`}
      width="14"
      height="14"
      viewBox="0 0 14 14"
      role="img"
      aria-label={word}
      aria-hidden={!named}
    >
      <path d={shape} fill="currentColor" fill-rule="evenodd" />
    </svg>
  );
}

export function State({ of, pill }: { of: string; pill?: boolean }) {
  const { tone, word } = lookOf(of);
  return (
    <span class={`state ${tone} ${pill ? "pill" : ""}`}>
      <Mark of={of} />
      {word}
    </span>
  );
}
