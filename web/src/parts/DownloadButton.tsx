type Props = { label: string; file: string; type: string; content: () => BlobPart };

/** Saves what the page already has, so the file holds what was shown. */
export function DownloadButton({ label, file, type, content }: Props) {
  const save = () => {
    const href = URL.createObjectURL(new Blob([content()], { type }));
    Object.assign(document.createElement("a"), { href, download: file }).click();
    // The browser reads it after the click has returned.
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return (
    <button type="button" class="button compact" onClick={save}>
      {label}
    </button>
  );
}
