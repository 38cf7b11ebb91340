import { useCallback, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import type { ImportReport } from "../../api/types";
import { useAction } from "../../api/useAction";
import { Editor } from "../../editor/Editor";
import { JSON_TEXT } from "../../editor/grammars";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Icon } from "../../parts/Icon";
import { Restricted } from "../../parts/Restricted";
import { counted } from "../../words/numbers";
import { ServicesPage } from "../services/ServicesPage";
import { ImportOutcome } from "./ImportOutcome";
import { guessTemplate, headings } from "./template";
import "./inputs.css";

export function ImportView() {
  return (
    <ServicesPage tab="import">
      <Restricted operator unlimited>
        <Importer />
      </Restricted>
    </ServicesPage>
  );
}

function Importer() {
  const [table, setTable] = useState<{ file: File; columns: string[] }>();
  const [template, setTemplate] = useState("");
  const [outcome, setOutcome] = useState<{ report: ImportReport; file: File; template: string }>();
  const { run, busy, failure } = useAction();
  // A dry run vouches only for the file and the template that it was made with.
  const report = outcome?.file === table?.file && outcome?.template === template ? outcome.report : undefined;
  const choose = useCallback(async (file: File | undefined) => {
    if (!file) return;
    const columns = await headings(file);
    setTable({ file, columns });
    setTemplate(guessTemplate(columns));
  }, []);
  const send = (dry_run: boolean) =>
    table &&
    run(async () => {
      setOutcome(undefined);
      const report = await answer(
        api.POST("/api/v1/imports", {
          params: { query: { template, dry_run } },
          ...verbatim(table.file, "text/csv"),
        }),
      );
      setOutcome({ report, file: table.file, template });
    });
  const pending = report?.dry_run ? report.added.length + report.changed.length : 0;
  return (
    <div class="columns top">
      <div class="stack">
        <Card title="1. Choose a table">
          <label class="drop">
            <Icon name="upload" />
            <strong>{table?.file.name ?? "Choose a CSV file, or drop one here"}</strong>
            <span class="muted small">
              {table ? counted(table.columns.length, "column") : "One row for each sensor, with any headings"}
            </span>
            <input
              type="file"
              aria-label="CSV file"
              accept=".csv,.tsv,.txt,text/csv"
              onChange={(event) => choose(event.currentTarget.files?.[0])}
            />
          </label>
        </Card>
        {table && (
          <Card flush title="2. Say what each row describes" note="this is a guess from the headings">
            <Editor
              label="Template"
              grammar={JSON_TEXT}
              lines={8}
              text={template}
              onEdit={setTemplate}
              onSubmit={() => send(true)}
            />
            <div class="inset ruled stack tight">
              <p class="muted small">
                List what the sensors measure under <code>observes</code>. A name in braces is filled in from
                that column:
              </p>
              <ul class="row">
                {table.columns.slice(0, 60).map((name) => (
                  <li key={name}>
                    <code class="tag neutral">{`{${name}}`}</code>
                  </li>
                ))}
              </ul>
              <div class="row end">
                <button
                  type="button"
                  class={`button ${report ? "" : "primary"}`}
                  aria-disabled={busy}
                  onClick={() => send(true)}
                >
                  Dry run
                </button>
              </div>
            </div>
          </Card>
        )}
      </div>
      <Card
        title={table ? "3. Check, and import" : "What would change"}
        actions={
          pending > 0 && (
            <button type="button" class="button primary" onClick={() => send(false)}>
              Import {counted(pending, "service")}
            </button>
          )
        }
      >
        <Failed failure={failure} />
        {report ? (
          <ImportOutcome report={report} />
        ) : (
          !failure && (
            <Empty title={busy ? "Reading the table…" : "No dry run yet"}>
              A dry run lists what would be added or changed, and changes nothing.
            </Empty>
          )
        )}
      </Card>
    </div>
  );
}
