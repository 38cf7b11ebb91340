import { useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Escalation, Load } from "../../api/types";
import { useAction } from "../../api/useAction";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Icon } from "../../parts/Icon";
import { RequestLink, ServiceLink } from "../../parts/Links";
import { Pager } from "../../parts/Pager";
import { Prose } from "../../parts/Prose";
import { RowButton } from "../../parts/RowButton";
import { State } from "../../parts/State";
import { Steady } from "../../parts/Steady";
import { Ago } from "../../parts/Time";
import { useSession } from "../../shell/session";
import { OrderDialog } from "./OrderDialog";
import { STRATEGIES, settings } from "./strategies";

const PAGE = 8;

export function Escalations({ load }: { load: Load }) {
  const { escalations } = load;
  const { mayOperate } = useSession();
  const [ordering, setOrdering] = useState<{ replaced?: Escalation }>();
  const [offset, setOffset] = useState(0);
  const start = mayOperate && (
    <button type="button" class="button" onClick={() => setOrdering({})}>
      <Icon name="plus" />
      Start one
    </button>
  );
  return (
    <Card flush title="Escalations" note="what is being done about overload" actions={start}>
      <Steady rows={escalations.slice(offset, offset + PAGE)} keyOf={({ id }) => id} scope={offset}>
        {(rows) =>
          rows.length === 0 ? (
            <p class="inset muted small">
              None is running. They start by themselves when input exceeds capacity, and end when the overload
              is over.
            </p>
          ) : (
            <ul class="entries small escalations">
              {rows.map(({ row: escalation }) => {
                const hasEnded = !escalations.some(({ id }) => id === escalation.id);
                return (
                  <li key={escalation.id} class={hasEnded ? "ended" : ""}>
                    <State of={hasEnded ? "expired" : escalation.state} />
                    <Summary escalation={escalation} />
                    {mayOperate && (
                      <Controls
                        escalation={escalation}
                        onReplace={() => setOrdering({ replaced: escalation })}
                      />
                    )}
                  </li>
                );
              })}
            </ul>
          )
        }
      </Steady>
      <Pager offset={offset} size={PAGE} total={escalations.length} onMove={setOffset} />
      {ordering && (
        <OrderDialog load={load} replaced={ordering.replaced} onClose={() => setOrdering(undefined)} />
      )}
    </Card>
  );
}

function Summary({ escalation }: { escalation: Escalation }) {
  const { strategy, request, stream, by, since, detail } = escalation;
  const set = settings(escalation);
  return (
    <div>
      <strong>{STRATEGIES[strategy].label}</strong>
      {set && ` (${set})`} for {request ? <RequestLink name={request} /> : <ServiceLink id={stream ?? ""} />}
      <p class="muted">
        Started by {by === "operator" ? "an operator" : "the controller"} <Ago time={since} />.{" "}
        <Prose text={detail} />
      </p>
    </div>
  );
}

function Controls({
  escalation: { id, state },
  onReplace,
}: {
  escalation: Escalation;
  onReplace: () => void;
}) {
  const { run, failure } = useAction();
  const options = { params: { path: { id } } };
  const paused = state === "paused";
  return (
    <div class="row">
      <RowButton
        onPress={() =>
          run(() =>
            answer(
              api.POST(
                paused ? "/api/v1/escalations/{id}/resume" : "/api/v1/escalations/{id}/pause",
                options,
              ),
            ),
          )
        }
      >
        {paused ? "Resume" : "Pause"}
      </RowButton>
      <button type="button" class="button compact" onClick={onReplace}>
        Replace…
      </button>
      <RowButton onPress={() => run(() => answer(api.DELETE("/api/v1/escalations/{id}", options)))}>
        Stop
      </RowButton>
      <Failed failure={failure} />
    </div>
  );
}
