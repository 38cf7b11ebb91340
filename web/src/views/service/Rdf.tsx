import { useCallback } from "preact/hooks";
import { usePoll } from "../../api/usePoll";
import { Code } from "../../editor/Code";
import { SPARQL } from "../../editor/grammars";
import { Card } from "../../parts/Card";
import { Loaded } from "../../parts/Loaded";
import { turtleOf } from "./form/turtle";

export function Rdf({ id }: { id: string }) {
  const ask = useCallback((signal: AbortSignal) => turtleOf(id, signal), [id]);
  return (
    <Card flush title="RDF" note="its description in the registry, as Turtle">
      <Loaded from={usePoll(ask, 30_000)}>
        {(turtle) => <Code label="Turtle" text={turtle} grammar={SPARQL} />}
      </Loaded>
    </Card>
  );
}
