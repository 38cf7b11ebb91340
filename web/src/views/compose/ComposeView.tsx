import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import { useAnswer } from "../../api/useAnswer";
import { Loaded } from "../../parts/Loaded";
import { Missing } from "../../parts/Missing";
import { Page } from "../../parts/Page";
import { Restricted } from "../../parts/Restricted";
import { href, requestHref } from "../../shell/address";
import { Composer } from "./Composer";

export function ComposeView({ query }: { query: URLSearchParams }) {
  return (
    <Page
      title="New request"
      parent={{ label: "Requests", href: href("requests") }}
      lead="Say what to detect, and how good the answer must be. Nothing runs until you start it."
    >
      <Restricted operator>
        <Composer text={query.get("text") ?? ""} />
      </Restricted>
    </Page>
  );
}

export function EditView({ name, query }: { name: string; query: URLSearchParams }) {
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(api.GET("/api/v1/requests/{name}", { params: { path: { name }, query: { limit: 1 } }, signal })),
    [name],
  );
  const running = useAnswer(ask);
  if (running.failure?.problem.status === 404) return <Missing what="request" name={name} list="requests" />;
  return (
    <Page
      title={`Edit ${name}`}
      parent={{ label: name, href: requestHref(name) }}
      lead="It keeps running meanwhile. A match that is half complete survives the change."
    >
      <Restricted operator>
        <Loaded from={running}>
          {({ text }) => <Composer editing={name} original={text} text={query.get("text") ?? text} />}
        </Loaded>
      </Restricted>
    </Page>
  );
}
