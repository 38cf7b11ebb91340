import { useCallback, useMemo } from "preact/hooks";
import { answer, api } from "../api/client";
import type { Listing } from "../api/types";
import { usePoll } from "../api/usePoll";
import { MOST_LISTED, useNotUp, useStatusesOf } from "../api/useStatuses";
import { Card } from "../parts/Card";
import { Empty } from "../parts/Empty";
import { Loaded } from "../parts/Loaded";
import { lookOf, STATUSES } from "../parts/looks";
import { Mark } from "../parts/State";
import { useOverview } from "../shell/session";
import { amount } from "../words/numbers";
import { HealthMap } from "./HealthMap";
import { placesOf } from "./places";

const NONE: Listing[] = [];

/** Places seldom move, so they are fetched seldom, and when the number of services changes. Health comes every second. */
export function MapCard({ search = "", status = "" }: { search?: string; status?: string }) {
  const counts = useOverview().services;
  const all = STATUSES.reduce((sum, status) => sum + counts[status], 0);
  const ask = useCallback(
    async (signal: AbortSignal) => {
      const query = { q: search, limit: Math.max(1, Math.min(all, MOST_LISTED)) };
      const { services, total } = await answer(api.GET("/api/v1/directory", { params: { query }, signal }));
      return { services, total, ids: new Set(services.map(({ id }) => id)), search };
    },
    [search, all],
  );
  const polled = usePoll(ask, 60_000);
  const { services = NONE, total = 0, ids, search: searched } = polled.data ?? {};
  const notUp = useNotUp();
  const statuses = useStatusesOf(notUp);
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
        (place) => !status || place.services.some(({ id }) => (statuses?.get(id) ?? "up") === status),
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
      <Loaded from={statuses ? polled : { stale: false }}>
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
      {STATUSES.toReversed().map((status) => (
        <li key={status}>
          <Mark of={status} />
          {lookOf(status).word}
        </li>
      ))}
    </ul>
  );
}
