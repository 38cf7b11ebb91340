import { useEffect, useRef, useState } from "preact/hooks";

/** Text that follows each key at once, and is handed on when the typing pauses. */
export function useDraft(value: string, onSettle: (text: string) => void, pauseMs = 200) {
  const [draft, setDraft] = useState(value);
  const handed = useRef(value);
  const settle = useRef(onSettle);
  settle.current = onSettle;
  useEffect(() => {
    // Our own text coming back must not undo what has been typed since.
    if (value !== handed.current) setDraft(value);
    handed.current = value;
  }, [value]);
  useEffect(() => {
    if (draft === handed.current) return;
    const timer = setTimeout(() => {
      handed.current = draft;
      settle.current(draft);
    }, pauseMs);
    return () => clearTimeout(timer);
  }, [draft, pauseMs]);
  return [draft, setDraft] as const;
}
