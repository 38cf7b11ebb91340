import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Live } from "../../api/types";
import { useDirectory } from "../../api/useDirectory";
import { standingIn } from "../../api/useStatuses";
import { Card } from "../../parts/Card";
import { RequestLink, ServiceLink } from "../../parts/Links";
import { Pager } from "../../parts/Pager";
import { State } from "../../parts/State";
import { percent } from "../../words/numbers";

const PAGE = 8;

export function Users({ users }: { users: NonNullable<Live["used_by"]> }) {
  const rows = users.map(({ request, key }) => (
    <li key={`${request} ${key}`}>
      <RequestLink name={request} instance={key} />
    </li>
  ));
  return <PagedList title="Used by" rows={rows} none="No plan has it as a member now." />;
}

/** The blind or degraded requests that could use the service if it were up. */
export function Awaiting({ requests }: { requests: readonly string[] }) {
  if (requests.length === 0) return null;
  const rows = requests.map((name) => (
    <li key={name}>
      <RequestLink name={name} />
    </li>
  ));
  return <PagedList title="Its return may restore" rows={rows} none="" />;
}

export function StandIns({ standIns }: { standIns: NonNullable<Live["stand_ins"]> }) {
  const directory = useDirectory(standIns.length > 0 ? "" : null).data;
  const rows = standIns.map(({ id, status, accuracy }) => (
    <li key={id}>
      <div>
        <ServiceLink id={id} />
      </div>
      {accuracy != null && <span class="muted">{percent(accuracy)}</span>}
      <State of={standingIn(directory, id, status) ?? "unknown"} />
    </li>
  ));
  return (
    <PagedList
      title="Stand-ins"
      rows={rows}
      none="It has none. If it fails, the requests that need it go blind."
    />
  );
}

function PagedList({ title, rows, none }: { title: string; rows: ComponentChildren[]; none: string }) {
  const [offset, setOffset] = useState(0);
  return (
    <Card flush title={title}>
      {rows.length === 0 ? (
        <p class="inset muted small">{none}</p>
      ) : (
        <ul class="entries small">{rows.slice(offset, offset + PAGE)}</ul>
      )}
      <Pager offset={offset} size={PAGE} total={rows.length} onMove={setOffset} />
    </Card>
  );
}
