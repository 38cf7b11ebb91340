import { useCallback, useEffect, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import { useAction } from "../../api/useAction";
import { useAnswer } from "../../api/useAnswer";
import { usePoll } from "../../api/usePoll";
import { Editor } from "../../editor/Editor";
import { JSON_TEXT } from "../../editor/grammars";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Restricted } from "../../parts/Restricted";
import { amend } from "../../shell/address";
import { ServicesPage } from "../services/ServicesPage";
import { spread } from "./json";
import { PreviewCard } from "./PreviewCard";
import { Sources } from "./Sources";

const MESSAGE = '{"device": "probe-7", "data": {"t": 215}}';
const MAPPING = '{"service": "{device}",\n "fields": {"temperature": {"path": "data.t", "scale": 0.1}}}';

export function MappingView({ query }: { query: URLSearchParams }) {
  return (
    <ServicesPage tab="mappings">
      <Restricted operator unlimited>
        <Workbench stored={query.get("name") ?? ""} />
      </Restricted>
    </ServicesPage>
  );
}

function Workbench({ stored }: { stored: string }) {
  const [message, setMessage] = useState("");
  const [topic, setTopic] = useState("");
  const [mapping, setMapping] = useState("");
  const [tried, setTried] = useState<{ message: string; topic: string; mapping: string }>();
  const list = useCallback((signal: AbortSignal) => answer(api.GET("/api/v1/mappings", { signal })), []);
  const mappings = new Map(usePoll(list, 5000).data?.mappings.map(({ name, ...mapping }) => [name, mapping]));
  const found = mappings.get(stored);
  const storedText = found && spread(found);
  useEffect(() => setMapping(storedText ?? ""), [storedText]);
  const ask = useCallback(
    (signal: AbortSignal) => {
      const query = { mapping: tried?.mapping.trim() || undefined, topic: tried?.topic || undefined };
      // With this type, the server works the format out from the content.
      return answer(
        api.POST("/api/v1/events/preview", {
          params: { query },
          ...verbatim(tried?.message ?? "", "application/octet-stream"),
          signal,
        }),
      );
    },
    [tried],
  );
  const preview = useAnswer(tried ? ask : null);
  const submit = () => setTried({ message, topic, mapping });
  const picker = mappings.size > 0 && (
    <select
      aria-label="Stored mapping"
      value={stored}
      onChange={(event) => amend({ name: event.currentTarget.value })}
    >
      <option value="">A new one</option>
      {[...mappings.keys()].map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  );
  return (
    <div class="columns top">
      <div class="stack">
        <Card
          flush
          title="A message"
          note="JSON, CSV, XML, SenML or NGSI-LD"
          actions={
            <input
              aria-label="Topic"
              placeholder="Its topic, if any"
              value={topic}
              onInput={(event) => setTopic(event.currentTarget.value)}
            />
          }
        >
          <Editor
            label="Message"
            grammar={JSON_TEXT}
            lines={6}
            hint={`Paste one, such as ${MESSAGE}`}
            text={message}
            onEdit={setMessage}
            onSubmit={submit}
          />
        </Card>
        <Card flush title="Its mapping" note="none is needed for the standard formats" actions={picker}>
          <Editor
            label="Mapping"
            grammar={JSON_TEXT}
            lines={6}
            hint={`For that message:\n${MAPPING}`}
            text={mapping}
            onEdit={setMapping}
            onSubmit={submit}
          />
          <div class="inset ruled row spread">
            <Store key={stored} stored={stored} mapping={mapping} taken={mappings} />
            <button type="button" class="button primary" disabled={!message.trim()} onClick={submit}>
              Preview
            </button>
          </div>
        </Card>
      </div>
      <div class="stack">
        <PreviewCard
          preview={tried && preview}
          edited={tried?.message !== message || tried.topic !== topic || tried.mapping !== mapping}
        />
        <Sources />
      </div>
    </div>
  );
}

function Store({
  stored,
  mapping,
  taken,
}: {
  stored: string;
  mapping: string;
  taken: ReadonlyMap<string, unknown>;
}) {
  const [name, setName] = useState(stored);
  const { run, failure } = useAction();
  const save = () =>
    run(async () => {
      // The text goes as it is, so that the server can say where it is wrong.
      await answer(
        api.PUT("/api/v1/mappings/{name}", {
          params: { path: { name } },
          ...verbatim(mapping, "application/json"),
          body: {},
        }),
      );
      amend({ name });
    });
  return (
    <div class="row">
      <input
        aria-label="Name of the mapping"
        placeholder="Name"
        size={12}
        value={name}
        onInput={(event) => setName(event.currentTarget.value.trim())}
      />
      <button type="button" class="button" disabled={!name || !mapping.trim()} onClick={save}>
        {taken.has(name) ? "Replace" : "Save"}
      </button>
      <Failed failure={failure} />
    </div>
  );
}
