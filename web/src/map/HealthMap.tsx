import { useEffect, useRef, useState } from "preact/hooks";
import type { Statuses } from "../api/useStatuses";
import { Icon } from "../parts/Icon";
import { State } from "../parts/State";
import { go, serviceHref } from "../shell/address";
import { useTheme } from "../shell/theme";
import { short } from "../words/names";
import { Atlas } from "./Atlas";
import { PlaceDialog } from "./PlaceDialog";
import type { Spot } from "./paint";
import type { Place } from "./places";
import "./map.css";

/** The map is fitted to the places again whenever `extent` changes. */
type Props = { places: readonly Place[]; statuses: Statuses; extent: string };

export function HealthMap({ places, statuses, extent }: Props) {
  const ground = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const atlas = useRef<Atlas>();
  const [spot, setSpot] = useState<Spot>();
  const [picked, setPicked] = useState<Place>();
  const theme = useTheme();
  useEffect(() => {
    if (!ground.current || !canvas.current) return;
    const onPick = ({ place, worst }: Spot) =>
      place.services.length > 1 ? setPicked(place) : go(serviceHref(worst.id));
    atlas.current = new Atlas(ground.current, canvas.current, { onPoint: setSpot, onPick });
    return () => atlas.current?.close();
  }, []);
  // biome-ignore lint/correctness/useExhaustiveDependencies: a canvas must be painted again in a new theme
  useEffect(() => atlas.current?.show(places, statuses, extent), [places, statuses, extent, theme]);
  return (
    <div class="map">
      <canvas ref={canvas} />
      <div
        ref={ground}
        class="ground"
        role="application"
        aria-label="Map of the services. Arrow keys pan, plus and minus zoom. The table of services has the same facts."
      />
      <div class="zoom">
        <button type="button" class="button" aria-label="Zoom in" onClick={() => atlas.current?.map.zoomIn()}>
          +
        </button>
        <button
          type="button"
          class="button"
          aria-label="Zoom out"
          onClick={() => atlas.current?.map.zoomOut()}
        >
          −
        </button>
        <button
          type="button"
          class="button"
          aria-label="Show everything"
          onClick={() => atlas.current?.fit()}
        >
          <Icon name="fit" />
        </button>
      </div>
      {picked && <PlaceDialog place={picked} statuses={statuses} onClose={() => setPicked(undefined)} />}
      {spot && <Tip spot={spot} statuses={statuses} width={ground.current?.clientWidth ?? 0} />}
    </div>
  );
}

function Tip({
  spot: {
    x,
    y,
    place: { services },
  },
  statuses,
  width,
}: {
  spot: Spot;
  statuses: Statuses;
  width: number;
}) {
  const side = x < width / 2 ? { left: x + 14 } : { right: width - x + 14 };
  return (
    <div class="readout" style={{ ...side, top: y, translate: y > 150 ? "0 -100%" : "0" }}>
      {services.slice(0, 5).map(({ id }) => (
        <div key={id} class="row">
          <strong class="clip">{short(id)}</strong> <State of={statuses.get(id) ?? "up"} />
        </div>
      ))}
      {services.length > 5 && <div class="muted">and {services.length - 5} more</div>}
    </div>
  );
}
