import { useAction } from "../api/useAction";
import { Failed } from "./Callout";

type Props = { label?: string; file: string; content: () => Blob | Promise<Blob> };

/** Saves what the page has, or what it fetches: a link could not send the token. */
export function DownloadButton({ label = "Download CSV", file, content }: Props) {
  const { run, busy, failure } = useAction();
  const save = () => run(async () => saveFile(await content(), file));
  return (
    <>
      <Failed failure={failure} />
      <button type="button" class="button compact" aria-disabled={busy} onClick={save}>
        {busy ? "Preparing…" : label}
      </button>
    </>
  );
}

function saveFile(content: Blob, name: string): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  // The browser reads it after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
