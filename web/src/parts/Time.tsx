import { useOverview } from "../shell/session";
import { age } from "../words/numbers";
import { clockText } from "../words/times";

export function Clock({ time, fine }: { time: string; fine?: boolean }) {
  return (
    <time dateTime={time} title={time}>
      {clockText(time, fine)}
    </time>
  );
}

/** By the server's clock, which the reader's may not agree with. */
export function Ago({ time }: { time: string }) {
  const ms = Date.parse(useOverview().time) - Date.parse(time);
  const text = ms < -5000 ? `in ${age(-ms)}` : ms < 2000 ? "just now" : `${age(ms)} ago`;
  return (
    <time dateTime={time} title={time}>
      {text}
    </time>
  );
}
