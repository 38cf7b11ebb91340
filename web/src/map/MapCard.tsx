import { useMemo } from "preact/hooks";
import type { Listing } from "../api/types";
import type { Directory } from "../api/useDirectory";
import type { Polled } from "../api/usePoll";
import { useNotUp, useStatusesOf } from "../api/useStatuses";
import { Card } from "../parts/Card";
import { Empty } from "../parts/Empty";
import { Loaded } from "../parts/Loaded";
import { lookOf, STANDINGS } from "../parts/looks";
import { Mark } from "../parts/State";
import { amount } from "../words/numbers";
import { HealthMap } from "./HealthMap";
import { placesOf } from "./places";

const NONE: Listing[] = [];

/** Places come from the directory, which is fetched seldom. Health comes every second. `status` is the server's. */
export function MapCard({ from: polled, status = "" }: { from: Polled<Directory>; status?: string }) {
  const { services = NONE, total = 0, ids, search: searched } = polled.data ?? {};
  const notUp = useNotUp();
  const statuses = useStatusesOf(notUp, polled.data);
  // Beyond the limit, one that has failed since the list was fetched would be missing from a green map.
  const missing =
    searched === "" && total > services.length ? (notUp ?? NONE).filter(({ id }) => !ids?.has(id)) : NONE;
  // biome-ignore lint/correctness/useExhaustiveDependencies: the same ids come in a new list every second
  const everywhere = useMemo(
    () => placesOf([...services, ...missing]),
    [services, missing.map(({ id }) => id).join()],
  );
  const places = useMemo(
    () =>
      everywhere.filter(
        (place) =>
          !status ||
          place.services.some(({ id }) => (statuses?.get(id) ?? "up").replace("unheard", "up") === status),
      ),
    [everywhere, status, statuses],
  );
  const placed = everywhere.reduce((sum, place) => sum + place.services.length, 0);
  const extent = `${services.filter(({ location }) => location?.length).length} ${searched}`;
  return (
    <Card
      flush
      title="Map"
      note={
        placed > 0 &&
        `the worst at each place${placed < total ? `; ${amount(total - placed)} not shown` : ""}`
      }
    >
      <Loaded from={notUp ? polled : { stale: false }}>
        {() =>
          placed > 0 && statuses ? (
            <>
              <HealthMap places={places} statuses={statuses} extent={extent} />
              <Legend />
            </>
          ) : (
            <Empty title="Nothing to put on the map">
              A service appears here once its description has a <code>location</code>.
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

function Legend() {
  return (
    <ul class="legend inset ruled">
      {STANDINGS.toReversed().map((status) => (
        <li key={status}>
          <Mark of={status} />
          {lookOf(status).word}
        </li>
      ))}
    </ul>
  );
}
