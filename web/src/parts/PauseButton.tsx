/** Holds a live list still, so that it can be read. */
export function PauseButton({ paused, onChange }: { paused: boolean; onChange: (paused: boolean) => void }) {
  return (
    <button
      type="button"
      class={`button compact ${paused ? "primary" : ""}`}
      onClick={() => onChange(!paused)}
    >
      {paused ? "Paused: resume" : "Pause"}
    </button>
  );
}
