import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { RequestDetails } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Loaded } from "../../parts/Loaded";
import { lookOf, STATES } from "../../parts/looks";
import { Pager } from "../../parts/Pager";
import { Search } from "../../parts/Search";
import { Mark } from "../../parts/State";
import { amend, href, offsetOf } from "../../shell/address";
import { short } from "../../words/names";
import { amount } from "../../words/numbers";

const PAGE = 14;

type Props = { request: RequestDetails; selected: string | undefined; query: URLSearchParams };

export function Instances({ request: { name, states }, selected, query }: Props) {
  const q = query.get("q") ?? "";
  const offset = offsetOf(query);
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/requests/{name}", {
          params: { path: { name }, query: { q, offset, limit: PAGE } },
          signal,
        }),
      ),
    [name, q, offset],
  );
  const polled = usePoll(ask, 2000);
  const counts = STATES.filter((state) => states[state] > 0).map(
    (state) => `${amount(states[state])} ${state}`,
  );
  const actions = (
    <>
      {polled.data && (
        <Pager offset={offset} size={PAGE} total={polled.data.total} onMove={(offset) => amend({ offset })} />
      )}
      <Search label="Search by feature" value={q} onSearch={(q) => amend({ q, offset: null })} />
    </>
  );
  return (
    <Card title="Instances" note={counts.join(", ")} actions={actions}>
      <Loaded from={polled}>
        {({ instances }) => (
          <ul class="instances">
            {instances.length === 0 && <li class="muted small">None found.</li>}
            {instances.map(({ key, state }) => (
              <li key={key}>
                <a
                  href={href("requests", name, { ...Object.fromEntries(query), key, change: null })}
                  aria-current={key === selected ? "true" : undefined}
                  title={key ?? undefined}
                >
                  <Mark of={state} named={state === "ok"} />
                  <span class="clip">{short(key ?? "")}</span>
                  {state !== "ok" && <span class={`toned ${lookOf(state).tone}`}>{state}</span>}
                </a>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}
