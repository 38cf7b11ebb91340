import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Hierarchy } from "../../api/types";
import { useDirectory } from "../../api/useDirectory";
import { usePoll } from "../../api/usePoll";
import { standingIn } from "../../api/useStatuses";
import { Graph } from "../../graph/Graph";
import { stacked } from "../../graph/stacked";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Page } from "../../parts/Page";
import { Restricted } from "../../parts/Restricted";
import { Search } from "../../parts/Search";
import { ViewButton } from "../../parts/ViewButton";
import { amend, href } from "../../shell/address";
import { amount, counted } from "../../words/numbers";

const LIMITS = [12, 30, 60, 120];
const MOST_LAYERS = 3;

export function HierarchyView({ query }: { query: URLSearchParams }) {
  return (
    <Page
      title="Hierarchy"
      lead="Which patterns can be built from which. Under each are the services that deliver it. Choose a pattern to focus on it."
    >
      <Restricted unlimited>
        <Explorer query={query} />
      </Restricted>
    </Page>
  );
}

function Explorer({ query }: { query: URLSearchParams }) {
  const focus = query.get("focus") ?? undefined;
  const q = query.get("q") ?? undefined;
  const limit = LIMITS.find((limit) => limit === Number(query.get("limit"))) ?? (focus || q ? 30 : 12);
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(api.GET("/api/v1/hierarchy", { params: { query: { focus, q, limit } }, signal })),
    [focus, q, limit],
  );
  const polled = usePoll(ask, 2000);
  return (
    <>
      <div class="row spread">
        <Search
          label="Search patterns and services"
          value={q ?? ""}
          onSearch={(q) => amend({ q, focus: null })}
        />
        <div class="row">
          {focus && (
            <a class="button" href={href("hierarchy")}>
              Clear the focus
            </a>
          )}
          <select
            aria-label="Patterns shown"
            value={limit}
            onChange={(event) => amend({ limit: event.currentTarget.value })}
          >
            {LIMITS.map((limit) => (
              <option key={limit} value={limit}>
                Up to {limit} patterns
              </option>
            ))}
          </select>
        </div>
      </div>
      <Card
        flush
        title={focus ? "Around the focus" : q ? "Search results" : "The plans in use first"}
        note={
          polled.data && `${amount(polled.data.nodes.length)} of ${counted(polled.data.total, "pattern")}`
        }
        actions={<Legend />}
      >
        <Loaded from={polled}>{(hierarchy) => <Drawing hierarchy={hierarchy} />}</Loaded>
      </Card>
    </>
  );
}

function Drawing({ hierarchy: { nodes, edges, total } }: { hierarchy: Hierarchy }) {
  const directory = useDirectory().data;
  if (total === 0) {
    return (
      <Empty
        icon="hierarchy"
        title="The hierarchy is empty"
        actions={<ViewButton view="new">Write a request</ViewButton>}
      >
        It grows from patterns: the requests that you start, and the complex services that you register.
      </Empty>
    );
  }
  if (nodes.length === 0)
    return (
      <Empty icon="search" title="Nothing fits">
        Search for a property, a place or a service's id.
      </Empty>
    );
  const drawn = nodes.map((node) => {
    const services = node.services.slice(0, MOST_LAYERS);
    const hidden =
      node.parts +
      node.wholes -
      edges.filter(({ whole, part, direct }) => direct && (whole === node.id || part === node.id)).length;
    const more = [
      node.service_count > services.length && `${amount(node.service_count - services.length)} more`,
      hidden > 0 && `${counted(hidden, "link")} not shown`,
    ];
    return stacked({
      id: node.id,
      text: node.text,
      href: href("hierarchy", undefined, { focus: node.id }),
      layers: services.map(({ id, status, in_use }) => ({
        id,
        status: standingIn(directory, id, status),
        used: in_use,
        note: in_use ? "in use" : undefined,
      })),
      more: more.filter(Boolean).join(" · "),
      look: `${node.in_use ? "used" : "idle"} ${node.hit ? "picked" : ""}`,
    });
  });
  return (
    <Graph
      label="The reuse graph"
      nodes={drawn}
      edges={edges.map(({ part, whole, in_use }) => ({ from: part, to: whole, faint: !in_use }))}
    />
  );
}

function Legend() {
  return (
    <ul class="legend">
      <li>
        <span class="stroke accent" />A running plan uses it
      </li>
      <li>
        <span class="stroke dashed neutral" />
        It could be built from it
      </li>
    </ul>
  );
}
