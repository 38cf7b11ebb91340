import { useState } from "preact/hooks";
import { DefinitionDialog } from "../../../forms/DefinitionDialog";
import { go, href } from "../../../shell/address";
import { useSession } from "../../../shell/session";
import { SERVICE } from "./service";

/** Edits the service with this id or, with none, adds one and shows it. */
export function DescribeButton({ label, id }: { label: string; id?: string }) {
  const [open, setOpen] = useState(false);
  const [saved, setSaved] = useState<string>();
  const { mayOperate, limited } = useSession();
  if (!mayOperate || limited) return null;
  const close = () => {
    setOpen(false);
    if (id === undefined && saved !== undefined) go(href("services", saved));
  };
  return (
    <>
      <button type="button" class="button" onClick={() => setOpen(true)}>
        {label}
      </button>
      {open && <DefinitionDialog of={SERVICE} name={id} onSaved={setSaved} onClose={close} />}
    </>
  );
}
