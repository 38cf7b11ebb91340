import { DownloadButton } from "../../parts/DownloadButton";
import { csv } from "../../words/csv";
import type { Result, Solutions, Term } from "./query";

/** The whole result, in the W3C's formats. */
export function Downloads({ result }: { result: Result }) {
  if ("turtle" in result)
    return (
      <DownloadButton
        label="Download Turtle"
        file="result.ttl"
        type="text/turtle"
        content={() => result.turtle}
      />
    );
  const json = "solutions" in result ? result.solutions : { head: {}, boolean: result.truth };
  return (
    <>
      {"solutions" in result && (
        <DownloadButton
          label="Download CSV"
          file="result.csv"
          type="text/csv"
          content={() => table(result.solutions)}
        />
      )}
      <DownloadButton
        label="Download JSON"
        file="result.json"
        type="application/sparql-results+json"
        content={() => JSON.stringify(json)}
      />
    </>
  );
}

function table({ head: { vars }, results: { bindings } }: Solutions): string {
  return csv([vars, ...bindings.map((row) => vars.map((name) => text(row[name])))]);
}

function text(term: Term | undefined): string {
  if (!term?.type) return "";
  if (term.type === "bnode") return `_:${term.value}`;
  // A triple term's value is an object.
  return typeof term.value === "string" ? term.value : JSON.stringify(term.value);
}
