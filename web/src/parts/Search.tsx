import { Icon } from "./Icon";
import { useDraft } from "./useDraft";

type Props = { label: string; value: string; onSearch: (text: string) => void };

export function Search({ label, value, onSearch }: Props) {
  const [draft, setDraft] = useDraft(value, onSearch);
  return (
    <div class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={draft}
        onInput={(event) => setDraft(event.currentTarget.value)}
      />
    </div>
  );
}
