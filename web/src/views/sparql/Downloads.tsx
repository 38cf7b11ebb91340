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
        content={() => new Blob([result.turtle], { type: "text/turtle" })}
      />
    );
  const json = "solutions" in result ? result.solutions : { head: {}, boolean: result.truth };
  return (
    <>
      {"solutions" in result && (
        <DownloadButton
          file="result.csv"
          content={() => new Blob([table(result.solutions)], { type: "text/csv" })}
        />
      )}
      <DownloadButton
        label="Download JSON"
        file="result.json"
        content={() => new Blob([JSON.stringify(json)], { type: "application/sparql-results+json" })}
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
