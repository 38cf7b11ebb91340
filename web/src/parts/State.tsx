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

/** `says` takes the place of the state's own word. */
export function State({ of, pill, says }: { of: string; pill?: boolean; says?: string }) {
  const { tone, word } = lookOf(of);
  return (
    <span class={`state ${tone} ${pill ? "pill" : ""}`}>
      <Mark of={of} />
      {says ?? word}
    </span>
  );
}
