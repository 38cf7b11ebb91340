const HOUR = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" } as const;
const clock = new Intl.DateTimeFormat("en-GB", HOUR);
const fineClock = new Intl.DateTimeFormat("en-GB", { ...HOUR, fractionalSecondDigits: 3 });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

/** In the reader's zone, with the date unless it is today's. */
export function clockText(time: string | number, fine = false): string {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${calendar.format(date)}, `;
  return day + (fine ? fineClock : clock).format(date);
}

/** An instant as the value of a `datetime-local` field. It is empty for anything else. */
export function toLocalInput(time: string | undefined, withSeconds = false): string {
  const date = new Date(time ?? "");
  if (Number.isNaN(date.getTime())) return "";
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000)
    .toISOString()
    .slice(0, withSeconds ? 19 : 16);
}

export function fromLocalInput(value: string): string | undefined {
  const date = new Date(value);
  return Number.isNaN(date.getTime()) ? undefined : date.toISOString();
}
