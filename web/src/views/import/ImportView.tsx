import { useMemo, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import type { ImportReport } from "../../api/types";
import { useAction } from "../../api/useAction";
import { FormOrJson } from "../../forms/FormOrJson";
import { useKept } from "../../forms/useKept";
import { Callout, Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Icon } from "../../parts/Icon";
import { Restricted } from "../../parts/Restricted";
import { counted } from "../../words/numbers";
import { ServicesPage } from "../services/ServicesPage";
import { BadRows } from "./BadRows";
import { ColumnFields, type Template } from "./ColumnFields";
import { ImportOutcome } from "./ImportOutcome";
import { placeholders, placeOf } from "./table";
import { guessTemplate, idCount } from "./template";
import { type Chosen, contentOf, useChosenFile } from "./useChosenFile";
import "./import.css";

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
  const [chosen, choose] = useChosenFile();
  const [kept, keep] = useKept<string | null>("template", null, localStorage);
  const guess = useMemo(() => chosen && guessTemplate(chosen.table), [chosen]);
  const template = kept ?? guess ?? "";
  const [last, setLast] = useState<{ chosen: Chosen; template: string; report?: ImportReport }>();
  const { run, busy, failure } = useAction();
  // A dry run or a refusal holds only for the file and the template that it was made with.
  const isCurrent = last?.chosen === chosen && last?.template === template;
  const report = isCurrent ? last?.report : undefined;
  const send = (dry_run: boolean) =>
    chosen &&
    run(async () => {
      setLast({ chosen, template });
      const content = verbatim(new Blob([await contentOf(chosen.file)]), "text/csv");
      const report = await answer(
        api.POST("/api/v1/imports", { params: { query: { template, dry_run } }, ...content }),
      );
      setLast({ chosen, template, report });
    });
  const ids = useMemo(() => chosen && idCount(chosen.table, template), [chosen, template]);
  const rows = chosen?.table.rows.length ?? 0;
  const pending = report?.dry_run ? report.added.length + report.changed.length : 0;
  const missing = [...new Set(placeholders(template))].filter(
    (name) => chosen && placeOf(chosen.table.columns, name) < 0,
  );
  const isDoubtful = report !== undefined && report.warnings.length > 0;
  const [guesses, setGuesses] = useState(0);
  const guessAgain = () => {
    keep(null);
    setGuesses(guesses + 1);
  };
  const submit = (event: Event) => {
    event.preventDefault();
    void send(true);
  };
  return (
    <div class="columns top importer">
      <div class="stack">
        <FileCard chosen={chosen} onChoose={choose} isKept={kept !== null} />
        {chosen && (
          <Card
            title="2. Choose its columns"
            note={kept === null ? "guessed from the headings" : "your choices are kept in this browser"}
            actions={
              kept !== null && (
                <button type="button" class="button compact" onClick={guessAgain}>
                  Guess again
                </button>
              )
            }
          >
            <form class="stack" onSubmit={submit}>
              {missing.length > 0 && !report && (
                <Callout tone="warn" title={`This table has no column ${missing.join(" or ")}.`}>
                  Choose another, or press Guess again.
                </Callout>
              )}
              <FormOrJson<Template>
                key={guesses}
                label="Template"
                value={template}
                onChange={keep}
                onSubmit={() => send(true)}
              >
                {(form) => <ColumnFields table={chosen.table} {...form} />}
              </FormOrJson>
              <div class="row end">
                <button type="submit" class={`button ${report ? "" : "primary"}`} aria-disabled={busy}>
                  Dry run
                </button>
              </div>
            </form>
          </Card>
        )}
      </div>
      <Card
        title={chosen ? "3. Check, and import" : "What would change"}
        actions={
          pending > 0 && (
            <button type="button" class={`button ${isDoubtful ? "" : "primary"}`} onClick={() => send(false)}>
              Import {counted(pending, "service")}
              {isDoubtful && " anyway"}
            </button>
          )
        }
      >
        {!report && missing.length === 0 && ids !== undefined && ids < rows && (
          <Callout tone="warn" title={`${counted(rows, "row")} have only ${counted(ids, "different id")}.`}>
            If each row is a sensor, choose an Id that differs in every row.
          </Callout>
        )}
        {report ? (
          <ImportOutcome report={report} />
        ) : isCurrent && failure ? (
          <BadRows failure={failure} />
        ) : (
          <Empty title={busy ? "Reading the table…" : "No dry run yet"}>
            A dry run lists what would be added or changed, and changes nothing.
          </Empty>
        )}
      </Card>
    </div>
  );
}

type FileProps = { chosen: Chosen | undefined; onChoose: (file: File) => Promise<void>; isKept: boolean };

function FileCard({ chosen, onChoose, isKept }: FileProps) {
  const { run, failure } = useAction();
  const take = (input: HTMLInputElement) => {
    const file = input.files?.[0];
    // Otherwise the same file could not be chosen again after a correction.
    input.value = "";
    if (file) void run(() => onChoose(file));
  };
  return (
    <Card title="1. Choose a table" note={!chosen && isKept && "your last choice of columns is kept"}>
      <label class="drop">
        <Icon name="upload" />
        <strong>{chosen?.file.name ?? "Choose a CSV file, or drop one here"}</strong>
        <span class="muted small">
          {chosen
            ? `${counted(chosen.table.rows.length, "row")}, ${counted(chosen.table.columns.length, "column")}`
            : "One row for each sensor, with any headings"}
        </span>
        <input
          type="file"
          aria-label="CSV file"
          accept=".csv,.tsv,.txt,text/csv"
          onChange={(event) => take(event.currentTarget)}
        />
      </label>
      <Failed failure={failure} />
    </Card>
  );
}
