import { useCallback, useEffect, useState } from "preact/hooks";
import { useAnswer } from "../../api/useAnswer";
import { Editor } from "../../editor/Editor";
import { SPARQL } from "../../editor/grammars";
import { Card } from "../../parts/Card";
import { ExampleList } from "../../parts/ExampleList";
import { Page } from "../../parts/Page";
import { go, href } from "../../shell/address";
import { EXAMPLES } from "./examples";
import { runQuery } from "./query";
import { Results } from "./Results";

export function SparqlView({ query }: { query: URLSearchParams }) {
  const asked = query.get("query") ?? EXAMPLES[0].text;
  const [draft, setDraft] = useState(asked);
  const [runs, setRuns] = useState(0);
  useEffect(() => setDraft(asked), [asked]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the same query may be run again
  const ask = useCallback((signal: AbortSignal) => runQuery(asked, signal), [asked, runs]);
  const result = useAnswer(ask);
  const run = (text: string) => {
    setDraft(text);
    if (text === asked) setRuns(runs + 1);
    else if (text.trim()) go(href("sparql", undefined, { query: text }));
  };
  return (
    <Page
      title="SPARQL"
      lead="Query the registry, with each service's live status and quality. This console only reads."
    >
      <div class="columns aside">
        <Card flush title="Query" note="el:, sosa:, dqv: and the like need no PREFIX">
          <Editor
            label="Query text"
            grammar={SPARQL}
            lines={7}
            text={draft}
            onEdit={setDraft}
            onSubmit={() => run(draft)}
          />
          <div class="inset ruled row spread">
            <span class="muted small">Ctrl+Enter also runs it.</span>
            <button type="button" class="button primary" onClick={() => run(draft)}>
              Run the query
            </button>
          </div>
        </Card>
        <ExampleList examples={EXAMPLES} onChoose={run} />
      </div>
      <Results key={asked} result={result} edited={draft !== asked} />
    </Page>
  );
}
