import { useAction } from "../api/useAction";
import { Failed } from "../parts/Callout";
import { saveFile } from "../parts/DownloadButton";

type Props = { name: string; fetch: () => Promise<Blob> };

/** Saves a table that the server writes. A link could not send the token. */
export function CsvButton({ name, fetch }: Props) {
  const { run, busy, failure } = useAction();
  const save = () => run(async () => saveFile(await fetch(), `${name}.csv`));
  return (
    <>
      <Failed failure={failure} />
      <button type="button" class="button compact" aria-disabled={busy} onClick={save}>
        {busy ? "Preparing…" : "Download CSV"}
      </button>
    </>
  );
}
