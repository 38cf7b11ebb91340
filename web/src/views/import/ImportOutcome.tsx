import type { ImportReport } from "../../api/types";
import { Code } from "../../editor/Code";
import { JSON_TEXT } from "../../editor/grammars";
import { spread } from "../../forms/json";
import { Callout, Warnings } from "../../parts/Callout";
import { Figures } from "../../parts/Facts";
import { Table } from "../../parts/Table";
import { href } from "../../shell/address";
import { amount, counted } from "../../words/numbers";

const MOST_SHOWN = 20;

export function ImportOutcome({
  report: { added, changed, unchanged, example, dry_run, warnings },
}: {
  report: ImportReport;
}) {
  const tone = warnings.length > 0 ? "warn" : "good";
  const differences = changed.flatMap(({ id, changes }) =>
    Object.entries(changes).map(([field, change]) => ({ id, field, ...change })),
  );
  const shown = (value: unknown) => <code>{value == null ? "none" : JSON.stringify(value)}</code>;
  return (
    <>
      <Warnings warnings={warnings} />
      {dry_run ? (
        <Callout tone={tone} title="Every row can be read.">
          {added.length + changed.length > 0
            ? "Nothing has changed yet."
            : "All these services are already registered, with no differences."}
        </Callout>
      ) : (
        <Callout tone={tone} title={`Imported ${counted(added.length + changed.length, "service")}.`}>
          <a href={href("services")}>See them</a>
        </Callout>
      )}
      <Figures
        of={[
          ["New", amount(added.length)],
          ["Changed", amount(changed.length)],
          ["Unchanged", amount(unchanged.length)],
        ]}
      />
      {added.length > 0 && (
        <p class="small">
          <span class="muted">New:</span> {added.slice(0, MOST_SHOWN).join(", ")}
          {added.length > MOST_SHOWN && ", …"}
        </p>
      )}
      {differences.length > 0 && (
        <Table
          label="What changes"
          rows={differences.slice(0, MOST_SHOWN)}
          keyOf={(_, index) => index}
          columns={[
            { title: "Service", cell: ({ id }) => id },
            { title: "Field", cell: ({ field }) => field },
            { title: "From", cell: ({ from }) => shown(from) },
            { title: "To", cell: ({ to }) => shown(to) },
          ]}
        />
      )}
      {differences.length > MOST_SHOWN && (
        <p class="muted small">And {counted(differences.length - MOST_SHOWN, "more change")}.</p>
      )}
      {example && (
        <div class="stack tight">
          <h3>The first row's service</h3>
          <Code label="The first row's service" grammar={JSON_TEXT} text={spread(example)} />
        </div>
      )}
    </>
  );
}
