import type { Map as LeafletMap, Point } from "leaflet";
import type { Listing } from "../api/types";
import type { Statuses } from "../api/useStatuses";
import { FONT } from "../chart/options";
import { lookOf, STANDINGS } from "../parts/looks";
import { colour } from "../shell/theme";
import { short } from "../words/names";
import type { Place } from "./places";

/** A mark on the screen. It has the status of the place's worst service. */
export type Spot = { x: number; y: number; status: string; worst: Listing; place: Place };

type Pen = CanvasRenderingContext2D;

/** With more places in view than these, marks get smaller and lose their names. */
const FEW = 150;
const MANY = 1500;
const MOST_NAMED_AILING = 12;

/** After an import, no service has sent a reading, and that is no fault. */
const isAiling = (status: string) => status !== "up" && status !== "unheard";

export function paint(pen: Pen, map: LeafletMap, places: readonly Place[], statuses: Statuses): Spot[] {
  const size = map.getSize();
  const scale = 2 ** map.getZoom();
  const corner = map.getPixelBounds().getTopLeft();
  const x = (point: Point) => point.x * scale - corner.x;
  const y = (point: Point) => point.y * scale - corner.y;
  const statusOf = ({ id }: Listing) => statuses.get(id) ?? "up";
  const rank = (service: Listing) => STANDINGS.indexOf(statusOf(service));
  const spots = places
    .filter(
      ({ middle }) => x(middle) > -8 && x(middle) < size.x + 8 && y(middle) > -8 && y(middle) < size.y + 8,
    )
    .map((place): Spot => {
      const worst = place.services.reduce((one, other) => (rank(other) < rank(one) ? other : one));
      return { x: x(place.middle), y: y(place.middle), status: statusOf(worst), worst, place };
    });
  const few = spots.length <= FEW;

  pen.beginPath();
  for (const {
    points: [from, to],
  } of places) {
    if (!from || !to) continue;
    pen.moveTo(x(from), y(from));
    pen.lineTo(x(to), y(to));
  }
  // Thin lines are many times quicker to draw.
  Object.assign(pen, {
    strokeStyle: colour(few ? "road" : "line-strong"),
    lineWidth: few ? 5 : 1,
    lineCap: few ? "round" : "butt",
  });
  pen.stroke();

  paintMarks(pen, spots, few ? 12 : spots.length <= MANY ? 7 : 2);
  paintNames(pen, spots, few, size);
  return spots;
}

/** The worst are drawn last and larger, so that no crowd hides them. */
function paintMarks(pen: Pen, spots: Spot[], healthySize: number): void {
  for (const status of STANDINGS.toReversed()) {
    const { shape, tone } = lookOf(status);
    const [path, backing] = [new Path2D(shape), new Path2D(shape.slice(0, shape.indexOf("Z") + 1))];
    const ink = colour(tone === "neutral" ? "muted" : tone);
    const size = isAiling(status) ? Math.max(11, healthySize + 4) : healthySize;
    pen.fillStyle = ink;
    for (const spot of spots) {
      if (spot.status !== status) continue;
      if (size < 4) {
        pen.fillRect(Math.round(spot.x) - 1, Math.round(spot.y) - 1, size, size);
        continue;
      }
      pen.save();
      pen.transform(size / 14, 0, 0, size / 14, spot.x - size / 2, spot.y - size / 2);
      if (isAiling(status)) {
        pen.fillStyle = colour("surface");
        pen.fill(backing);
        pen.fillStyle = ink;
      }
      pen.fill(path, "evenodd");
      pen.restore();
    }
  }
}

/** An ailing service is named even over healthy marks. A healthy place is named only where there is room. */
function paintNames(pen: Pen, spots: Spot[], few: boolean, size: Point): void {
  Object.assign(pen, {
    textAlign: "center",
    textBaseline: "middle",
    lineWidth: 1,
    strokeStyle: colour("line-strong"),
  });
  const ailing = spots.filter(({ status }) => isAiling(status));
  const healthy = few ? spots.filter(({ status }) => !isAiling(status)) : [];
  const boxes = (spots: Spot[]) => spots.map(({ x, y }) => ({ x, y, half: 8 }));
  const taken = boxes(ailing);
  const place = (spot: Spot, text: string) => {
    const name = short(text);
    const half = pen.measureText(name).width / 2 + 6;
    const x = Math.max(half, Math.min(size.x - half, spot.x));
    const gap = isAiling(spot.status) ? 20 : 14;
    const isFree = (y: number) =>
      taken.every((box) => Math.abs(box.x - x) > box.half + half || Math.abs(box.y - y) >= gap - 1);
    const y = [spot.y + gap, spot.y - gap].find(isFree);
    if (y !== undefined) taken.push({ x, y, half });
    return y === undefined ? undefined : { name, x, y, half };
  };
  pen.font = `600 ${FONT}`;
  for (const spot of ailing.length <= MOST_NAMED_AILING ? ailing : []) {
    const label = place(spot, spot.worst.id);
    if (!label) continue;
    pen.beginPath();
    pen.roundRect(label.x - label.half, label.y - 9, 2 * label.half, 18, 4);
    pen.fillStyle = colour("surface");
    pen.fill();
    pen.stroke();
    pen.fillStyle = colour("ink");
    pen.fillText(label.name, label.x, label.y + 0.5);
  }
  taken.push(...boxes(healthy));
  Object.assign(pen, { font: FONT, fillStyle: colour("muted") });
  for (const spot of healthy) {
    const label = place(spot, spot.place.name);
    if (label) pen.fillText(label.name, label.x, label.y);
  }
}
