import { Highlighted } from "../editor/Code";
import { lookOf } from "../parts/looks";
import { Mark } from "../parts/State";
import { serviceHref } from "../shell/address";
import { short, shortPattern } from "../words/names";
import type { GraphNode } from "./Graph";

export type Layer = { id: string; status?: string; used: boolean; left?: boolean; note?: string };

type Stack = {
  id: string;
  text: string;
  /** The whole pattern, where `text` is only its operator. */
  title?: string;
  href?: string;
  layers: readonly Layer[];
  more?: string;
  look: string;
};

const LETTER = 7.25;
const WIDEST = 248;

/** A pattern, over the stack of services that can deliver it. Its size is worked out, as the layout needs it first. */
export function stacked({ id, text: whole, title = whole, href, layers, more, look }: Stack): GraphNode {
  const text = shortPattern(whole);
  const width = layers.length > 0 ? WIDEST : Math.min(WIDEST, Math.ceil(text.length * LETTER) + 24);
  // Lines break between words, so they are seldom full.
  const lines =
    text.length * LETTER <= width - 22
      ? 1
      : Math.min(4, Math.ceil((text.length * LETTER * 1.25) / (width - 22)));
  const height = 18 + 18 * lines + 26 * (layers.length + (more ? 1 : 0));
  const formula = (
    <code>
      <Highlighted text={text} />
    </code>
  );
  const content = (
    <div class={`node ${look}`}>
      {href ? (
        <a class="formula" href={href} title={title}>
          {formula}
        </a>
      ) : (
        <div class="formula" title={title}>
          {formula}
        </div>
      )}
      {(layers.length > 0 || more) && (
        <ul>
          {layers.map((layer) => (
            <LayerRow key={layer.id} {...layer} />
          ))}
          {more && <li>{more}</li>}
        </ul>
      )}
    </div>
  );
  return { id, width, height, content };
}

function LayerRow({ id, status, used, left, note }: Layer) {
  const ailment = status && status !== "up" && status !== "unheard" && lookOf(status).word.toLowerCase();
  return (
    <li class={`${used ? "used" : ""} ${left ? "left" : ""}`}>
      {status && <Mark of={status} named={!ailment} />}
      <a class="clip" href={serviceHref(id)} title={id}>
        {short(id)}
      </a>
      {ailment ? `${ailment}${used ? ", in use" : ""}` : note}
    </li>
  );
}
