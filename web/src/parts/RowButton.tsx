import type { ComponentChildren } from "preact";

/** What the mouse was last moved onto. Null if that says nothing of its aim, as after a scroll or a touch. */
let aim: EventTarget | null = null;
const forget = () => {
  aim = null;
};
const watching = { capture: true, passive: true };
addEventListener(
  "pointermove",
  ({ target, pointerType }) => {
    aim = pointerType === "mouse" ? target : null;
  },
  watching,
);
for (const type of ["wheel", "keydown", "touchstart"]) addEventListener(type, forget, watching);

type Props = { busy?: boolean; onPress: () => void; children: ComponentChildren };

/**
 * A button that acts at once on a row of a live list. It ignores the second click of a double click, and the first
 * click after the page has moved it under a resting pointer.
 */
export function RowButton({ busy, onPress, children }: Props) {
  const press = ({ detail: clicks, currentTarget }: MouseEvent & { currentTarget: HTMLElement }) => {
    const isAimedElsewhere = aim instanceof Node && !currentTarget.contains(aim);
    forget();
    // A key or a screen reader gives no count of clicks.
    if (clicks === 0 || (clicks === 1 && !isAimedElsewhere)) onPress();
  };
  return (
    <button type="button" class="button compact" aria-disabled={busy} onClick={press}>
      {children}
    </button>
  );
}
