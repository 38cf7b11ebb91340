type Props = { label: string; file: string; type: string; content: () => BlobPart };

/** Saves what the page already has, so the file holds what was shown. */
export function DownloadButton({ label, file, type, content }: Props) {
  const save = () => saveFile(new Blob([content()], { type }), file);
  return (
    <button type="button" class="button compact" onClick={save}>
      {label}
    </button>
  );
}

export function saveFile(content: Blob, name: string): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  // The browser reads it after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
