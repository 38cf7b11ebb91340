import type { ComponentChildren } from "preact";
import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { SetAside } from "../../api/types";
import { useAnswer } from "../../api/useAnswer";
import { Code } from "../../editor/Code";
import { JSON_TEXT } from "../../editor/grammars";
import { DownloadButton } from "../../parts/DownloadButton";
import { Loaded } from "../../parts/Loaded";
import { counted } from "../../words/numbers";
import { useSources } from "../connections/lists";
import { useSample } from "../connections/sample";
import { tabHref } from "../connections/tabs";

const MOST_SHOWN = 4000;

/** The whole message that an entry came in. The children are the entry's controls. */
export function KeptMessage({ entry, children }: { entry: SetAside; children: ComponentChildren }) {
  const id = entry.message;
  const ask = useCallback(
    async (signal: AbortSignal) => {
      const call = api.GET("/api/v1/set-aside/messages/{id}", {
        params: { path: { id: id ?? "" } },
        parseAs: "arrayBuffer",
        signal,
      });
      const bytes = await answer(call);
      return { bytes, text: new TextDecoder().decode(bytes) };
    },
    [id],
  );
  const kept = useAnswer(id ? ask : null);
  const message = kept.data;
  const [, setSample] = useSample();
  const source = useSources().data?.find(({ name }) => entry.origin === `sources/${name}`);
  return (
    <div class="stack tight">
      {id ? (
        <Loaded from={kept}>
          {({ text, bytes }) => (
            <>
              <Code label="The kept message" grammar={JSON_TEXT} text={text.slice(0, MOST_SHOWN)} />
              {text.length > MOST_SHOWN && (
                <p class="muted small">This is the start of {counted(bytes.byteLength, "byte")}.</p>
              )}
            </>
          )}
        </Loaded>
      ) : (
        <p class="muted small">Its message is not kept, so it cannot be tried again.</p>
      )}
      <div class="row">
        {children}
        {message && (
          <>
            <DownloadButton
              label="Download"
              file={`message-${id}`}
              content={() => new Blob([message.bytes], { type: "application/octet-stream" })}
            />
            <a
              class="button compact"
              href={tabHref("mappings", source?.mapping ?? undefined)}
              onClick={() => setSample({ message: message.text, topic: entry.topic ?? "" })}
            >
              Try a mapping on it
            </a>
          </>
        )}
      </div>
    </div>
  );
}
