import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { Scroller } from "../parts/Scroller";
import { type Grammar, LOOM, nextToken } from "./grammars";
import "./editor.css";

/** Beyond this, text is shown plain. */
const MOST_COLOURED = 20_000;

type Props = { text: string; grammar?: Grammar };

export function Highlighted({ text, grammar = LOOM }: Props) {
  const pieces = useMemo(() => {
    const pieces: ComponentChildren[] = [];
    let plain = 0;
    for (let at = 0; at < Math.min(text.length, MOST_COLOURED); ) {
      const { length, kind } = nextToken(grammar, text.slice(at));
      if (kind) {
        pieces.push(text.slice(plain, at), <span class={`code-${kind}`}>{text.slice(at, at + length)}</span>);
        plain = at + length;
      }
      at += length;
    }
    return [...pieces, text.slice(plain)];
  }, [text, grammar]);
  return <>{pieces}</>;
}

export function Code({ label, ...props }: Props & { label: string }) {
  return (
    <Scroller label={label} class="code">
      <pre>
        <Highlighted {...props} />
      </pre>
    </Scroller>
  );
}
