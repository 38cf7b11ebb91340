const wakers = new Set<() => void>();

/** Makes every poll ask again now, as after a write. */
export function refresh(): void {
  for (const wake of [...wakers]) wake();
}

document.addEventListener("visibilitychange", refresh);

/**
 * Runs `step` until the signal aborts, with a pause after each. Steps never overlap, a slow server gets
 * longer pauses, and a hidden tab asks for nothing.
 */
export async function repeat(
  step: () => Promise<void>,
  pauseMs: number | (() => number),
  signal: AbortSignal,
): Promise<void> {
  let woken = false;
  let resume = () => {};
  const wake = () => {
    woken = true;
    resume();
  };
  wakers.add(wake);
  signal.addEventListener("abort", wake);
  while (!signal.aborted) {
    woken = false;
    const began = performance.now();
    if (!document.hidden) await step();
    if (woken) continue;
    const pause = Math.max(
      typeof pauseMs === "number" ? pauseMs : pauseMs(),
      Math.min(performance.now() - began, 5000),
    );
    await new Promise<void>((resolve) => {
      resume = resolve;
      setTimeout(resolve, pause);
    });
  }
  wakers.delete(wake);
}
