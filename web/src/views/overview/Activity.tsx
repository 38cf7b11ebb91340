import { useCallback, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { News, PlanChange } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Icon } from "../../parts/Icon";
import { RequestLink } from "../../parts/Links";
import { Loaded } from "../../parts/Loaded";
import { lookOf } from "../../parts/looks";
import { PauseButton } from "../../parts/PauseButton";
import { PlaceLink } from "../../parts/PlaceLink";
import { Prose } from "../../parts/Prose";
import { Scroller } from "../../parts/Scroller";
import { Mark } from "../../parts/State";
import { Clock } from "../../parts/Time";
import { useSession } from "../../shell/session";
import { causeText, swapped } from "../../words/changes";
import { listed, short } from "../../words/names";
import { duration } from "../../words/numbers";
import { openingOf } from "./notices";

export function Activity() {
  if (useSession().covers("notices")) return <Notices />;
  return (
    <Card flush title="What happened">
      <Empty icon="lock" title="Your token does not cover notices" />
    </Card>
  );
}

function Notices() {
  const [paused, setPaused] = useState(false);
  const ask = useCallback(
    (signal: AbortSignal) => answer(api.GET("/api/v1/notices", { params: { query: { last: 30 } }, signal })),
    [],
  );
  return (
    <Card
      flush
      title="What happened"
      note="newest first"
      actions={<PauseButton paused={paused} onChange={setPaused} />}
    >
      <Loaded from={usePoll(paused ? null : ask)}>
        {({ notices, next }) =>
          notices.length === 0 ? (
            <Empty title="Nothing yet">Failures, recoveries and changes of plan will be listed here.</Empty>
          ) : (
            <Scroller label="The latest notices">
              <ul class="entries activity">
                {notices.toReversed().map((news, index) => (
                  <Entry key={Number(next) - index} news={news} />
                ))}
              </ul>
            </Scroller>
          )
        }
      </Loaded>
    </Card>
  );
}

function Entry({ news }: { news: News }) {
  if ("plan" in news) return <Change change={news} />;
  if ("state" in news) {
    return (
      <li>
        <Mark of={news.state} />
        <div>
          <RequestLink name={news.request} instance={news.key} /> is{" "}
          {news.state === "ok" ? "within its bounds" : lookOf(news.state).word.toLowerCase()}.{" "}
          <span class="muted">
            <Prose text={news.detail} />
          </span>
        </div>
        <Clock time={news.time} />
      </li>
    );
  }
  const { look, before, name, place, after } = openingOf(news.type, news.subject);
  return (
    <li>
      <Mark of={look} />
      <div>
        {before}
        {name && (
          <PlaceLink to={place} title={name}>
            {short(name)}
          </PlaceLink>
        )}
        {after}{" "}
        <span class="muted">
          <Prose text={news.detail} />
        </span>
      </div>
      <Clock time={news.time} />
    </li>
  );
}

function Change({ change }: { change: PlanChange }) {
  const { joined } = swapped(change);
  const first = change.before.length === 0;
  return (
    <li>
      <span class="accent toned">
        <Icon name={first ? "plus" : "swap"} />
      </span>
      <div>
        <RequestLink name={change.request} instance={change.key} /> {first ? "started on" : "moved to"}{" "}
        {listed(joined.length > 0 ? joined : change.members) || "no members"}.{" "}
        {!first && (
          <span class="muted">
            {causeText(change)}. The change took {duration(change.micros / 1000)}.
          </span>
        )}
      </div>
      <Clock time={change.decided} />
    </li>
  );
}
