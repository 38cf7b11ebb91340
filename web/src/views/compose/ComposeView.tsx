import { useRef } from "preact/hooks";
import { Loaded } from "../../parts/Loaded";
import { Missing } from "../../parts/Missing";
import { Page } from "../../parts/Page";
import { Restricted } from "../../parts/Restricted";
import { href, requestHref } from "../../shell/address";
import { Composer } from "./Composer";
import { useRunning } from "./useRunning";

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
  const running = useRunning(name);
  // Later answers may hold another's change, which the editor must not take for its own starting point.
  const first = useRef(running.data);
  if (first.current === undefined) first.current = running.data;
  const text = query.get("text") ?? first.current?.data.text;
  // A draft keeps its version in the address, so that it is no less stale after a reload.
  const version = query.get("version") ?? first.current?.version;
  if (first.current === null && text === undefined)
    return <Missing what="request" name={name} list="requests" />;
  return (
    <Page
      title={`Edit ${name}`}
      parent={{ label: name, href: requestHref(name) }}
      lead="It keeps running meanwhile. A match that is half complete survives the change."
    >
      <Restricted operator>
        <Loaded from={{ ...running, data: first.current }}>
          {() => <Composer text={text ?? ""} edit={{ name, version, running: running.data }} />}
        </Loaded>
      </Restricted>
    </Page>
  );
}
