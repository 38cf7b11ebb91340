type Props = { label: string; file: string; type: string; content: () => string };

export function saveFile(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  // The browser reads it after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Saves what the page already has, so the file holds what was shown. */
export function DownloadButton({ label, file, type, content }: Props) {
  const save = () => saveFile(file, new Blob([content()], { type }));
  return (
    <button type="button" class="button compact" onClick={save}>
      {label}
    </button>
  );
}
