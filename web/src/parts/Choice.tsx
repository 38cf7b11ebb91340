import type { ComponentChildren } from "preact";

type Props<Value> = {
  label: string;
  options: readonly (readonly [Value, ComponentChildren])[];
  value: Value;
  onChoose: (value: Value) => void;
};

export function Choice<Value extends string | number>({ label, options, value, onChoose }: Props<Value>) {
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChoose(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}
