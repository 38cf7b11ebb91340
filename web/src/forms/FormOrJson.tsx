import type { ComponentChildren } from "preact";
import { useErrorBoundary, useState } from "preact/hooks";
import { Editor } from "../editor/Editor";
import { JSON_TEXT } from "../editor/grammars";
import { Choice } from "../parts/Choice";
import type { Editing } from "./Fields";
import { objectIn, spread } from "./json";

type Props<Value> = Editing<string> & {
  label: string;
  hint?: string;
  onSubmit?: () => void;
  children: (form: Editing<Value>) => ComponentChildren;
};

const WAYS = [
  ["form", "Form"],
  ["json", "JSON"],
] as const;

/** Edits one JSON text, through a form or as it is. The form changes only the keys that it shows. */
export function FormOrJson<Value extends object>({
  label,
  hint,
  value,
  onChange,
  onSubmit,
  children,
}: Props<Value>) {
  const [chosen, setChosen] = useState<"form" | "json">("form");
  // A text that was written by hand may have any shape.
  const [misfit, retry] = useErrorBoundary();
  const object = misfit ? undefined : (objectIn(value) as Value | undefined);
  const form = chosen === "form" && object;
  const choose = (way: "form" | "json") => {
    retry();
    setChosen(way);
  };
  const type = (text: string) => {
    // The editor also reports a text that it was given.
    if (text === value) return;
    setChosen("json");
    onChange(text);
  };
  return (
    <>
      <div class="row">
        <Choice label="Edit as" options={WAYS} value={form ? "form" : "json"} onChoose={choose} />
        {chosen === "form" && !form && <span class="muted small">The form cannot show this text.</span>}
      </div>
      {form ? (
        <Drawn draw={() => children({ value: form, onChange: (edited) => onChange(spread(edited)) })} />
      ) : (
        <div class="framed">
          <Editor
            label={label}
            grammar={JSON_TEXT}
            lines={8}
            hint={hint}
            text={value}
            onEdit={type}
            onSubmit={onSubmit}
          />
        </div>
      )}
    </>
  );
}

/** An error boundary catches only what a component below it throws. */
function Drawn({ draw }: { draw: () => ComponentChildren }) {
  return <>{draw()}</>;
}
