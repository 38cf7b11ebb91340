import { useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Silence } from "../../api/types";
import { useAction } from "../../api/useAction";
import { usePoll } from "../../api/usePoll";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Icon } from "../../parts/Icon";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { RowButton } from "../../parts/RowButton";
import { State } from "../../parts/State";
import { Steady } from "../../parts/Steady";
import { Clock } from "../../parts/Time";
import { amend } from "../../shell/address";
import { useSession } from "../../shell/session";
import { short } from "../../words/names";
import { HEALTH_KINDS } from "./health";
import { SilenceDialog } from "./SilenceDialog";

const PAGE = 25;

const ask = (signal: AbortSignal) => answer(api.GET("/api/v1/silences", { signal }));

export function Silences({ offset, by }: { offset: number; by: string | undefined }) {
  const { mayOperate, limited, online } = useSession();
  const [adding, setAdding] = useState(false);
  const add = mayOperate && (
    <button type="button" class="button" onClick={() => setAdding(true)}>
      <Icon name="plus" />
      Add a silence
    </button>
  );
  return (
    <Card
      flush
      title="Silences"
      note="including those that ended in the last week"
      actions={add}
      stale={!online}
    >
      <Loaded from={usePoll(ask)}>
        {({ silences }) => (
          <>
            <Steady rows={silences.slice(offset, offset + PAGE)} keyOf={({ id }) => id} scope={offset}>
              {(rows) =>
                rows.length === 0 ? (
                  <Empty icon="alarm" title={limited ? "None that your token covers" : "Nothing is silenced"}>
                    A silence suits planned work, such as a defrost or the change of a sensor.
                  </Empty>
                ) : (
                  <ul class="alarms">
                    {rows.map(({ key, row }) => (
                      <SilenceRow key={key} silence={row} />
                    ))}
                  </ul>
                )
              }
            </Steady>
            <Pager
              offset={offset}
              size={PAGE}
              total={silences.length}
              onMove={(offset) => amend({ offset })}
            />
          </>
        )}
      </Loaded>
      {adding && <SilenceDialog by={by} onClose={() => setAdding(false)} />}
    </Card>
  );
}

function SilenceRow({
  silence: { id, request, key, from, until, state, comment, by },
}: {
  silence: Silence;
}) {
  const { mayOperate } = useSession();
  const { run, busy, failure } = useAction();
  const end = () => run(() => answer(api.DELETE("/api/v1/silences/{id}", { params: { path: { id } } })));
  return (
    <li>
      <div class="alarm">
        <div class="silence">
          <p>
            <strong title={key ?? undefined}>
              {request === "*" ? "All alarms" : (HEALTH_KINDS.get(request) ?? request)}
              {key && ` · ${short(key)}`}
            </strong>{" "}
            {comment}
          </p>
          <p class="muted">
            From <Clock time={from} /> until <Clock time={until} />, by {by}
          </p>
        </div>
        <div class="handling">
          <State of={state} />
          <div class="seen">
            {mayOperate && state !== "expired" && (
              <RowButton busy={busy} onPress={end}>
                End now
              </RowButton>
            )}
          </div>
        </div>
      </div>
      <Failed failure={failure} />
    </li>
  );
}
