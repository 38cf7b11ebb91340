import { useCallback, useState } from "preact/hooks";
import { answer, api, verbatim } from "../../api/client";
import type { Mapping } from "../../api/types";
import { useAction } from "../../api/useAction";
import { useAnswer } from "../../api/useAnswer";
import { isConflict, onlyOver } from "../../api/versions";
import { Editor } from "../../editor/Editor";
import { JSON_TEXT } from "../../editor/grammars";
import { Conflict } from "../../forms/Conflict";
import { FormOrJson } from "../../forms/FormOrJson";
import { Failed } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { DeleteButton } from "../../parts/DeleteButton";
import { Loaded } from "../../parts/Loaded";
import { amend } from "../../shell/address";
import { MappingFields } from "./MappingFields";
import { PreviewCard } from "./PreviewCard";
import { useSample } from "./sample";
import { useMappingDraft } from "./useMappingDraft";

const MESSAGE = '{"device": "probe-7", "data": {"t": 215}}';
const MAPPING = '{"service": "{device}",\n "fields": {"temperature": {"path": "data.t", "scale": 0.1}}}';

type Draft = ReturnType<typeof useMappingDraft>;

/** Edits one mapping, and tries it on a message. */
export function MappingBench({ chosen }: { chosen: string }) {
  const draft = useMappingDraft(chosen);
  const [{ message, topic }, setSample] = useSample();
  const mapping = draft.text;
  const [tried, setTried] = useState<{ message: string; topic: string; mapping: string }>();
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
  return (
    <div class="columns top">
      <Card
        title="The mapping"
        note={draft.isEdited ? "not saved" : !chosen && "none is needed for the standard formats"}
      >
        <Loaded from={{ data: draft.stored, failure: draft.failure, stale: false }}>
          {() => (
            <>
              <FormOrJson<Mapping>
                label="Mapping"
                hint={`Such as\n${MAPPING}`}
                value={mapping}
                onChange={(text) => draft.edit({ text })}
                onSubmit={submit}
              >
                {(form) => <MappingFields {...form} />}
              </FormOrJson>
              <Store chosen={chosen} draft={draft} />
            </>
          )}
        </Loaded>
      </Card>
      <div class="stack">
        <Card flush title="A message to try" note="JSON, CSV, XML, SenML or NGSI-LD">
          <Editor
            label="Message"
            grammar={JSON_TEXT}
            lines={6}
            hint={`Paste one, such as ${MESSAGE}`}
            text={message}
            onEdit={(message) => setSample({ message, topic })}
            onSubmit={submit}
          />
          <div class="inset ruled row spread">
            <input
              aria-label="Topic"
              placeholder="Its topic, if any"
              value={topic}
              onInput={(event) => setSample({ message, topic: event.currentTarget.value })}
            />
            <button type="button" class="button" disabled={!message.trim()} onClick={submit}>
              Preview
            </button>
          </div>
        </Card>
        <PreviewCard
          preview={tried && preview}
          edited={tried?.message !== message || tried.topic !== topic || tried.mapping !== mapping}
        />
      </div>
    </div>
  );
}

function Store({ chosen, draft }: { chosen: string; draft: Draft }) {
  const { name, text, version, stored, isEdited } = draft;
  const { run, busy, failure } = useAction();
  const [sent, setSent] = useState("");
  const latest = stored?.version ?? null;
  const isOvertaken = isEdited && name === chosen && version !== latest;
  const save = (over: string | null) =>
    run(async () => {
      setSent(name + text);
      // The text goes as it is, so that the server can say where it is wrong.
      const content = verbatim(text, "application/json");
      const headers = { ...content.headers, ...onlyOver(over) };
      await answer(
        api.PUT("/api/v1/mappings/{name}", { params: { path: { name } }, ...content, body: {}, headers }),
      );
      draft.discard();
      amend({ name });
    });
  const remove = async () => {
    await answer(api.DELETE("/api/v1/mappings/{name}", { params: { path: { name: chosen } } }));
    draft.discard();
    amend({ name: null });
  };
  return (
    <>
      <div class="row">
        <input
          aria-label="Name of the mapping"
          placeholder="Name"
          size={14}
          value={name}
          onInput={(event) => draft.edit({ name: event.currentTarget.value.trim() })}
        />
        <button
          type="button"
          class="button primary"
          disabled={!name || !text.trim() || !isEdited || isOvertaken}
          aria-disabled={busy}
          onClick={() => save(name === chosen ? version : null)}
        >
          {chosen && name !== chosen ? "Save a copy" : "Save"}
        </button>
        {isEdited && !isOvertaken && (
          <button type="button" class="button" onClick={draft.discard}>
            Discard my changes
          </button>
        )}
        {stored && (
          <DeleteButton name={chosen} onDelete={remove}>
            A mapping that a source uses cannot be deleted.
          </DeleteButton>
        )}
      </div>
      {isOvertaken && (
        <Conflict noun="mapping" deleted={!stored} onTheirs={draft.discard} onMine={() => save(latest)} />
      )}
      {sent === name + text && !(isOvertaken && isConflict(failure)) && <Failed failure={failure} />}
    </>
  );
}
