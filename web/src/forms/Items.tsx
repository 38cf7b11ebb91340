import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "../parts/Icon";
import { capital } from "../words/metrics";
import { type Editing, TextField } from "./Fields";

type Props<Item> = {
  legend: string;
  /** What one item is called. */
  noun: string;
  blank: Item;
  children: (item: Editing<Item>) => ComponentChildren;
};

/** A list whose items can be edited, added and removed. */
export function Items<Item>({
  legend,
  noun,
  blank,
  value,
  onChange,
  children,
}: Props<Item> & Editing<Item[]>) {
  // Items have no identity, so a removal starts their controls afresh.
  const [removals, setRemovals] = useState(0);
  const remove = (at: number) => {
    setRemovals(removals + 1);
    onChange(value.toSpliced(at, 1));
  };
  return (
    <fieldset class="items stack tight">
      <legend>{legend}</legend>
      {value.map((item, at) => (
        <fieldset key={`${removals} ${at}`} class="item" aria-label={`${capital(noun)} ${at + 1}`}>
          <div class="stack tight">
            {children({ value: item, onChange: (item) => onChange(value.with(at, item)) })}
          </div>
          <button
            type="button"
            class="button quiet remove"
            title="Remove"
            aria-label={`Remove ${noun} ${at + 1}`}
            onClick={() => remove(at)}
          >
            ×
          </button>
        </fieldset>
      ))}
      <div class="row">
        <button type="button" class="button compact" onClick={() => onChange([...value, blank])}>
          <Icon name="plus" />
          Add a {noun}
        </button>
      </div>
    </fieldset>
  );
}

type NamedProps<Item> = Props<Item> & {
  nameLabel: string;
  value: Record<string, Item> | null | undefined;
  onChange: (value: Record<string, Item> | undefined) => void;
};

/** The same for an object's members. */
export function NamedItems<Item>({ nameLabel, value, onChange, blank, children, ...rest }: NamedProps<Item>) {
  type Entry = [string, Item];
  const joined = (entries: Entry[]) => Object.fromEntries(entries.filter(([name]) => name));
  // While they are typed, names may be empty or alike, which an object cannot hold.
  const [typed, setTyped] = useState<Entry[]>([]);
  const entries =
    JSON.stringify(joined(typed)) === JSON.stringify(value ?? {}) ? typed : Object.entries(value ?? {});
  const change = (entries: Entry[]) => {
    setTyped(entries);
    onChange(entries.some(([name]) => name) ? joined(entries) : undefined);
  };
  return (
    <Items<Entry> {...rest} blank={["", blank]} value={entries} onChange={change}>
      {({ value: [name, item], onChange }) => (
        <div class="fields">
          <TextField
            required
            label={nameLabel}
            flaw={
              name && entries.filter(([other]) => other === name).length > 1
                ? "It is listed twice."
                : undefined
            }
            value={name}
            onChange={(name = "") => onChange([name, item])}
          />
          {children({ value: item, onChange: (item) => onChange([name, item]) })}
        </div>
      )}
    </Items>
  );
}
