import { useState } from "preact/hooks";
import type { Polled } from "../../api/usePoll";
import { Code } from "../../editor/Code";
import { SPARQL } from "../../editor/grammars";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { Loaded } from "../../parts/Loaded";
import { Pager } from "../../parts/Pager";
import { Table } from "../../parts/Table";
import { counted, duration, precise } from "../../words/numbers";
import { Downloads } from "./Downloads";
import type { Result, Solutions, Term } from "./query";

const PAGE = 25;
const MOST_TEXT = 200_000;
const NUMERIC = /#(?:integer|decimal|double|float|int|long)$/;

export function Results({ result, edited }: { result: Polled<Result>; edited: boolean }) {
  const { data, stale } = result;
  const rows =
    data && "solutions" in data ? `${counted(data.solutions.results.bindings.length, "row")} ` : "";
  return (
    <Card
      flush
      title="Result"
      stale={edited}
      actions={data && !stale && <Downloads result={data} />}
      note={
        <span role="status">{stale ? "running…" : data && `${rows}in ${duration(Math.round(data.ms))}`}</span>
      }
    >
      <Loaded from={result}>
        {(result) => {
          if ("solutions" in result) return <Rows solutions={result.solutions} />;
          if ("truth" in result) return <Empty title={result.truth ? "Yes" : "No"} />;
          const cut =
            result.turtle.length > MOST_TEXT
              ? "\n# The rest is left out here. Download Turtle gives all of it."
              : "";
          return (
            <Code
              label="The graph"
              grammar={SPARQL}
              text={result.turtle.slice(0, MOST_TEXT) + cut || "# The graph is empty."}
            />
          );
        }}
      </Loaded>
    </Card>
  );
}

function Rows({
  solutions: {
    head,
    results: { bindings },
  },
}: {
  solutions: Solutions;
}) {
  const [offset, setOffset] = useState(0);
  if (bindings.length === 0)
    return (
      <Empty icon="search" title="No solutions">
        The query is valid, but nothing in the registry fits it.
      </Empty>
    );
  const columns = head.vars.map((name) => ({
    title: `?${name}`,
    cell: (row: (typeof bindings)[number]) => <TermText term={row[name]} />,
  }));
  return (
    <>
      <Table
        label="Solutions"
        rows={bindings.slice(offset, offset + PAGE)}
        columns={columns}
        keyOf={(_, index) => index}
      />
      <Pager offset={offset} size={PAGE} total={bindings.length} onMove={setOffset} />
    </>
  );
}

/** An IRI is never a link: it comes from whoever described the service. */
function TermText({ term }: { term: Term | undefined }) {
  if (!term?.type) return <span class="muted">unbound</span>;
  if (term.type === "uri") return <code class="code-signal">{term.value}</code>;
  if (term.type === "bnode") return <code class="muted">_:{term.value}</code>;
  const language = term["xml:lang"];
  const isDouble =
    NUMERIC.test(term.datatype ?? "") && /e/i.test(term.value) && Number.isFinite(Number(term.value));
  return (
    <span title={term.datatype}>
      {isDouble ? precise(Number(term.value)) : term.value}
      {language && <span class="muted">@{language}</span>}
    </span>
  );
}
