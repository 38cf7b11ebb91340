import { bounds, control, map as createMap, type Map as LeafletMap, latLngBounds, type Point } from "leaflet";
import "leaflet/dist/leaflet.css";
import type { Statuses } from "../api/useStatuses";
import { paint, type Spot } from "./paint";
import type { Place } from "./places";

type Listeners = { onPoint: (spot?: Spot) => void; onPick: (spot: Spot) => void };

/** Leaflet pans and zooms. The marks go on one canvas, since there may be tens of thousands. */
export class Atlas {
  readonly map: LeafletMap;
  private places: readonly Place[] = [];
  private statuses: Statuses = new Map();
  private spots: Spot[] = [];
  private frame = 0;
  private extent = "";
  private readonly resizes = new ResizeObserver(() => {
    this.map.invalidateSize();
    this.fit();
  });

  constructor(
    ground: HTMLElement,
    private readonly canvas: HTMLCanvasElement,
    { onPoint, onPick }: Listeners,
  ) {
    this.map = createMap(ground, {
      center: [0, 0],
      zoom: 1,
      maxZoom: 20,
      zoomSnap: 0,
      zoomAnimation: false,
      zoomControl: false,
      attributionControl: false,
      scrollWheelZoom: false,
      trackResize: false,
    });
    control.scale({ imperial: false }).addTo(this.map);
    // The wheel scrolls the page until the map has been chosen.
    this.map.on("focus", () => this.map.scrollWheelZoom.enable());
    this.map.on("blur", () => this.map.scrollWheelZoom.disable());
    this.map.on("move zoom", () => this.redraw());
    this.map.on("mouseout movestart", () => onPoint());
    this.map.on("mousemove", ({ containerPoint }) => {
      const spot = this.nearest(containerPoint);
      ground.classList.toggle("pointing", spot !== undefined);
      onPoint(spot);
    });
    this.map.on("click", ({ containerPoint }) => {
      const spot = this.nearest(containerPoint);
      if (spot) onPick(spot);
    });
    this.resizes.observe(ground);
  }

  show(places: readonly Place[], statuses: Statuses, extent: string): void {
    this.places = places;
    this.statuses = statuses;
    if (extent !== this.extent) this.fit();
    this.extent = extent;
    this.redraw();
  }

  fit(): void {
    if (this.places.length === 0) return;
    const box = bounds(this.places.flatMap((place) => place.points));
    const corners = [box.getTopLeft(), box.getBottomRight()].map((corner) => this.map.unproject(corner, 0));
    this.map.fitBounds(latLngBounds(corners), { padding: [32, 24], maxZoom: 16, animate: false });
    this.redraw();
  }

  close(): void {
    this.resizes.disconnect();
    this.map.remove();
    cancelAnimationFrame(this.frame);
  }

  private nearest(to: Point): Spot | undefined {
    let best: Spot | undefined;
    let least = 12;
    for (const spot of this.spots) {
      const distance = Math.hypot(spot.x - to.x, spot.y - to.y);
      if (distance < least) [best, least] = [spot, distance];
    }
    return best;
  }

  private redraw(): void {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      const { x, y } = this.map.getSize();
      this.canvas.width = x * devicePixelRatio;
      this.canvas.height = y * devicePixelRatio;
      const pen = this.canvas.getContext("2d");
      if (!pen) return;
      pen.scale(devicePixelRatio, devicePixelRatio);
      this.spots = paint(pen, this.map, this.places, this.statuses);
    });
  }
}
