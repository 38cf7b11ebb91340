import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Statuses } from "../api/useStatuses";
import { ServiceLink } from "../parts/Links";
import { STANDINGS } from "../parts/looks";
import { Pager } from "../parts/Pager";
import { State } from "../parts/State";
import { counted } from "../words/numbers";
import type { Place } from "./places";

const PAGE = 10;

type Props = { place: Place; statuses: Statuses; onClose: () => void };

/** The services of one mark, worst first. They may share only a location, so no search would find just them. */
export function PlaceDialog({ place: { services }, statuses, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const statusOf = (id: string) => statuses.get(id) ?? "up";
  // They are sorted once, so that no link moves under the pointer.
  const [ids] = useState(() =>
    services
      .map(({ id }) => id)
      .sort((one, other) => STANDINGS.indexOf(statusOf(one)) - STANDINGS.indexOf(statusOf(other))),
  );
  const [offset, setOffset] = useState(0);
  const title = `${counted(ids.length, "service")} at this place`;
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <div class="stack">
        <h2>{title}</h2>
        <ul class="entries small">
          {ids.slice(offset, offset + PAGE).map((id) => (
            <li key={id}>
              <div>
                <ServiceLink id={id} />
              </div>
              <State of={statusOf(id)} />
            </li>
          ))}
        </ul>
        <Pager offset={offset} size={PAGE} total={ids.length} onMove={setOffset} />
        <div class="row end">
          <button type="button" class="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
        </div>
      </div>
    </dialog>
  );
}
