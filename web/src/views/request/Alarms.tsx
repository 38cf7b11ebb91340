import { useCallback, useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Alarm } from "../../api/types";
import { useAction } from "../../api/useAction";
import { useAnswer } from "../../api/useAnswer";
import { usePoll } from "../../api/usePoll";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Choice } from "../../parts/Choice";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { State } from "../../parts/State";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { Values } from "../../parts/Values";
import { useSession } from "../../shell/session";
import { short } from "../../words/names";
import { counted } from "../../words/numbers";
import { Evidence, MatchValues } from "./MatchTable";

const PAGE = 5;
const KINDS = [
  ["active", "Active"],
  ["cleared", "Cleared"],
] as const;

export function Alarms({ name, each }: { name: string; each: boolean }) {
  const [state, setState] = useState<"active" | "cleared">("active");
  const [offset, setOffset] = useState(0);
  const [open, setOpen] = useState<string | null>(null);
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(
        api.GET("/api/v1/alarms", {
          params: { query: { request: name, state, limit: offset + PAGE } },
          signal,
        }),
      ),
    [name, state, offset],
  );
  const { mayOperate } = useSession();
  const { run, failure } = useAction();
  const acknowledge = (id: string) =>
    run(() => answer(api.POST("/api/v1/alarms/{id}/acknowledge", { params: { path: { id } } })));
  const choose = (state: "active" | "cleared") => {
    setState(state);
    setOffset(0);
  };
  return (
    <Card
      flush
      title="Alarms"
      actions={<Choice label="Which alarms" options={KINDS} value={state} onChoose={choose} />}
    >
      <Failed failure={failure} />
      <Loaded from={usePoll(ask)}>
        {({ alarms, total }) =>
          total === 0 ? (
            <p class="inset muted small">No alarm is {state}.</p>
          ) : (
            <>
              <Table
                label="The alarms"
                rows={alarms.slice(offset, offset + PAGE)}
                keyOf={({ id }) => id}
                details={{
                  open,
                  onOpen: (alarm) => setOpen(alarm?.id ?? null),
                  show: (alarm) =>
                    alarm.cleared?.cause === "withdrawn" ? (
                      <p>It cleared because late readings withdrew all its matches.</p>
                    ) : (
                      <AlarmDetails alarm={alarm} />
                    ),
                }}
                columns={[
                  { title: "Raised", cell: ({ raised }) => <Clock time={raised} /> },
                  each && { title: "Instance", cell: ({ key }) => short(key ?? "") },
                  {
                    title: "State",
                    cell: ({ state, cleared }) => (
                      <State of={cleared?.cause === "withdrawn" ? "withdrawn" : state} />
                    ),
                  },
                  {
                    title: "Seen by",
                    number: true,
                    cell: ({ id, acknowledged }) =>
                      acknowledged?.by ??
                      (mayOperate ? (
                        <button type="button" class="button compact" onClick={() => acknowledge(id)}>
                          Acknowledge
                        </button>
                      ) : (
                        "nobody"
                      )),
                  },
                ]}
              />
              <Pager offset={offset} size={PAGE} total={total} onMove={setOffset} />
            </>
          )
        }
      </Loaded>
    </Card>
  );
}

/** An alarm has the id of the match that raised it, and only that match has the units. */
function AlarmDetails({ alarm: { id, request, key, last, cleared, count, values } }: { alarm: Alarm }) {
  const ask = useCallback(
    (signal: AbortSignal) => {
      const query = { last: 1, key: key ?? undefined, filter: `id == "${id}"` };
      return answer(
        api.GET("/api/v1/requests/{name}/matches", { params: { path: { name: request }, query }, signal }),
      );
    },
    [id, request, key],
  );
  const raising = useAnswer(ask);
  const match = raising.data?.matches[0];
  return (
    <div class="stack tight">
      <p>
        {match && Object.keys(values).length === 0 ? (
          <MatchValues match={match} />
        ) : (
          <Values of={values} units={match?.units} />
        )}
      </p>
      <p>
        It holds {counted(count, "match", "matches")}, the last at <Clock time={last} />.
        {cleared && (
          <>
            {" "}
            It cleared at <Clock time={cleared.time} /> ({cleared.cause}).
          </>
        )}{" "}
        It was raised by:
      </p>
      <Loaded from={raising}>
        {() =>
          match?.withdrawn ? (
            <p class="muted">a match that late readings have since withdrawn.</p>
          ) : match ? (
            <Evidence match={match} />
          ) : (
            <p class="muted">a match that is too far back to look up here.</p>
          )
        }
      </Loaded>
    </div>
  );
}
