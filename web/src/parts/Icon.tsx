const PATHS = {
  overview: "M1.5 8h2.8l1.9-5 3.4 10 2-5h2.9",
  alarm: "M2.5 11.5h11L12 9.3V6a4 4 0 0 0-8 0v3.3ZM6.5 14h3",
  request: "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12ZM8 10.2a2.2 2.2 0 1 0 0-4.4 2.2 2.2 0 0 0 0 4.4Z",
  service:
    "M8 8.8a.8.8 0 1 0 0-1.6.8.8 0 0 0 0 1.6ZM5.3 5.2a4 4 0 0 0 0 5.6M10.7 5.2a4 4 0 0 1 0 5.6M3.1 3a7.1 7.1 0 0 0 0 10M12.9 3a7.1 7.1 0 0 1 0 10",
  plug: "M5.5 1.5v3M10.5 1.5v3M3.5 4.5h9V7a4.5 4.5 0 0 1-9 0ZM8 11.5v3",
  hierarchy: "M6 2h4v3.5H6ZM1.5 10.5h4V14h-4ZM10.5 10.5h4V14h-4ZM8 5.5V8M3.5 10.5V8h9v2.5",
  report: "M2 13.5h12M4 11V7.5M8 11V2.5M12 11V5.5",
  load: "M3 13a6.5 6.5 0 1 1 10 0M8 9.5l2.6-3.4",
  cluster: "M2 2.5h12v4.5H2ZM2 9h12v4.5H2ZM4.5 4.75h.5M4.5 11.25h.5",
  console: "M2.5 4l4 4-4 4M8.5 12.5h5",
  search: "M7 11.5a4.5 4.5 0 1 0 0-9 4.5 4.5 0 0 0 0 9ZM10.4 10.4 14 14",
  plus: "M8 3v10M3 8h10",
  next: "m6 3.5 4.5 4.5L6 12.5",
  back: "M10 3.5 5.5 8l4.5 4.5",
  swap: "M2.5 5h11L11 2.5M13.5 11h-11L5 13.5",
  check: "m3 8.5 3.2 3.2L13 4.8",
  upload: "M8 10.5v-8M4.8 5.5 8 2.3l3.2 3.2M2.5 10.5v3h11v-3",
  lock: "M3.5 7h9v6.5h-9ZM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  bolt: "M9 1.5 3 9h4.5L7 14.5 13 7H8.5Z",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  dark: "M13.5 9.6A5.8 5.8 0 0 1 6.4 2.5a5.8 5.8 0 1 0 7.1 7.1Z",
  light:
    "M8 10.7a2.7 2.7 0 1 0 0-5.4 2.7 2.7 0 0 0 0 5.4ZM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg width="16" height="16" viewBox="0 0 16 16" aria-hidden="true">
      <path
        d={PATHS[name]}
        fill="none"
        stroke="currentColor"
        stroke-width="1.5"
        stroke-linecap="round"
        stroke-linejoin="round"
      />
    </svg>
  );
}
