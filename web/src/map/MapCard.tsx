import { useCallback, useMemo } from "preact/hooks";
import { answer, api } from "../api/client";
import { usePoll } from "../api/usePoll";
import { MOST_LISTED, useStatuses } from "../api/useStatuses";
import { Card } from "../parts/Card";
import { Empty } from "../parts/Empty";
import { Loaded } from "../parts/Loaded";
import { lookOf, STATUSES } from "../parts/looks";
import { Mark } from "../parts/State";
import { useOverview } from "../shell/session";
import { amount } from "../words/numbers";
import { HealthMap } from "./HealthMap";
import { placesOf } from "./places";

/** Places seldom move, so they are fetched seldom, and when the number of services changes. Health comes every second. */
export function MapCard({ search = "", status = "" }: { search?: string; status?: string }) {
  const counts = useOverview().services;
  const all = STATUSES.reduce((sum, status) => sum + counts[status], 0);
  const ask = useCallback(
    async (signal: AbortSignal) => {
      const query = { q: search, limit: Math.max(1, Math.min(all, MOST_LISTED)) };
      const { services, total } = await answer(api.GET("/api/v1/directory", { params: { query }, signal }));
      const places = placesOf(services);
      const placed = places.reduce((sum, place) => sum + place.services.length, 0);
      return { places, placed, total, extent: `${placed} ${search}` };
    },
    [search, all],
  );
  const polled = usePoll(ask, 60_000);
  const statuses = useStatuses();
  const places = useMemo(
    () =>
      polled.data?.places.filter(
        (place) => !status || place.services.some(({ id }) => (statuses?.get(id) ?? "up") === status),
      ) ?? [],
    [polled.data, status, statuses],
  );
  const { placed = 0, total = 0 } = polled.data ?? {};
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
        {({ extent }) =>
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
