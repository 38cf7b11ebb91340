import { useEffect } from "preact/hooks";
import { amount } from "../words/numbers";
import { Icon } from "./Icon";

type Props = { offset: number; size: number; total: number; onMove: (offset: number) => void };

export function Pager({ offset, size, total, onMove }: Props) {
  const lastPage = Math.max(0, Math.ceil(total / size) - 1) * size;
  // A list that has shrunk would otherwise look empty.
  useEffect(() => {
    if (offset > 0 && offset >= total) onMove(lastPage);
  });
  if (offset === 0 && total <= size) return null;
  return (
    <div class="pager row spread">
      <span>
        {offset < total ? `${amount(offset + 1)} to ${amount(Math.min(total, offset + size))}` : "None"} of{" "}
        {amount(total)}
      </span>
      <span class="row">
        <button
          type="button"
          class="button compact"
          aria-label="Previous page"
          disabled={offset === 0}
          onClick={() => onMove(Math.min(lastPage, Math.max(0, offset - size)))}
        >
          <Icon name="back" />
        </button>
        <button
          type="button"
          class="button compact"
          aria-label="Next page"
          disabled={offset + size >= total}
          onClick={() => onMove(offset + size)}
        >
          <Icon name="next" />
        </button>
      </span>
    </div>
  );
}
