import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Failure } from "../../api/client";
import type { ConnectionTest } from "../../api/types";
import type { Polled } from "../../api/usePoll";
import { type Definition, DefinitionDialog } from "../../forms/DefinitionDialog";
import { Callout, Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { DeleteButton } from "../../parts/DeleteButton";
import { Empty } from "../../parts/Empty";
import { Icon } from "../../parts/Icon";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { Prose } from "../../parts/Prose";
import { type Column, Table } from "../../parts/Table";
import { capital } from "../../words/metrics";
import { clockText } from "../../words/times";

import "./connections.css";

const PAGE = 25;

type Props<Row, Draft> = {
  of: Definition<Draft>;
  from: Polled<Row[]>;
  columns: Column<Row>[];
  /** What to do if there is none. */
  advice: ComponentChildren;
  mayAdd?: boolean;
  mayChange?: (row: Row) => boolean;
  /** Undefined for a row that cannot be tested. */
  testOf: (row: Row) => (() => Promise<ConnectionTest>) | undefined;
  /** What a test that passes has shown. */
  passed: string;
  remove: (name: string) => Promise<unknown>;
  /** What is lost with it. */
  loss: (row: Row) => string;
};

type Tested = { name: string; time: number; result?: ConnectionTest; failure?: Failure };

/** The definitions of one kind, with the controls that add, edit, test and delete them. */
export function ConnectionList<Row extends { name: string }, Draft>(props: Props<Row, Draft>) {
  const { of, mayAdd = true, mayChange = () => true } = props;
  const [editing, setEditing] = useState<{ name?: string }>();
  const [tested, setTested] = useState<Tested>();
  const [offset, setOffset] = useState(0);
  const test = async (name: string, call: () => Promise<ConnectionTest>) => {
    const began = { name, time: Date.now() };
    setTested(began);
    const outcome = await call().then(
      (result) => ({ result }),
      (error) => ({ failure: Failure.of(error) }),
    );
    setTested((latest) => (latest === began ? { ...began, ...outcome } : latest));
  };
  const remove = async (name: string) => {
    await props.remove(name);
    setTested(undefined);
  };
  const controls = (row: Row) => {
    const call = props.testOf(row);
    return (
      <div class="row end controls">
        {call && (
          <button type="button" class="button compact" onClick={() => test(row.name, call)}>
            Test
          </button>
        )}
        {mayChange(row) && (
          <>
            <button type="button" class="button compact" onClick={() => setEditing({ name: row.name })}>
              Edit
            </button>
            <DeleteButton compact name={row.name} onDelete={() => remove(row.name)}>
              {props.loss(row)}
            </DeleteButton>
          </>
        )}
      </div>
    );
  };
  const add = mayAdd && (
    <button type="button" class="button primary" onClick={() => setEditing({})}>
      <Icon name="plus" />
      Add a {of.noun}
    </button>
  );
  return (
    <>
      <Card flush title={`${capital(of.noun)}s`} actions={add}>
        <Loaded from={props.from}>
          {(rows) =>
            rows.length === 0 ? (
              <Empty icon="plug" title={`No ${of.noun}s yet`}>
                {props.advice}
              </Empty>
            ) : (
              <>
                <Table
                  label={`The ${of.noun}s`}
                  rows={rows.slice(offset, offset + PAGE)}
                  keyOf={({ name }) => name}
                  columns={[...props.columns, { title: "Actions", number: true, cell: controls }]}
                />
                <Pager offset={offset} size={PAGE} total={rows.length} onMove={setOffset} />
              </>
            )
          }
        </Loaded>
      </Card>
      {tested && (
        <div class="outcome">
          <Outcome {...tested} passed={props.passed} />
        </div>
      )}
      {editing && (
        <DefinitionDialog
          of={of}
          name={editing.name}
          onSaved={() => setTested(undefined)}
          onClose={() => setEditing(undefined)}
        />
      )}
    </>
  );
}

function Outcome({ name, time, result, failure, passed }: Tested & { passed: string }) {
  if (failure) return <Failed failure={failure} />;
  if (!result) return <Callout tone="accent" title={`Testing ${name}…`} />;
  return (
    <Callout
      tone={result.ok ? "good" : "bad"}
      title={`The test of ${name} ${result.ok ? "passed" : "failed"} at ${clockText(time)}.`}
    >
      <Prose text={result.detail ?? passed} />
    </Callout>
  );
}
