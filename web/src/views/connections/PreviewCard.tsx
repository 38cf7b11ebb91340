import type { Preview } from "../../api/types";
import type { Polled } from "../../api/usePoll";
import { Callout, Warnings } from "../../parts/Callout";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { ServiceLink } from "../../parts/Links";
import { Loaded } from "../../parts/Loaded";
import { Prose } from "../../parts/Prose";
import { Table } from "../../parts/Table";
import { Clock } from "../../parts/Time";
import { Values } from "../../parts/Values";
import { amount, counted } from "../../words/numbers";

const MOST_SHOWN = 20;

export function PreviewCard({ preview, edited }: { preview: Polled<Preview> | undefined; edited: boolean }) {
  const data = preview?.data;
  return (
    <Card
      flush
      title="What the message would give"
      stale={preview && (edited || (preview.stale && data !== undefined))}
      note={data && `${counted(data.readings.length, "reading")}, ${amount(data.set_aside.length)} set aside`}
    >
      {preview ? (
        <Loaded from={preview}>{(preview) => <Outcome preview={preview} />}</Loaded>
      ) : (
        <Empty title="No preview yet">
          Paste a message and press Preview. It is read as a live one would be, and nothing is stored.
        </Empty>
      )}
    </Card>
  );
}

function Outcome({ preview: { read, readings, set_aside, warnings } }: { preview: Preview }) {
  return (
    <>
      {read === 0 && (
        <Empty title="It holds no rows">
          Check the mapping's <code>records</code>.
        </Empty>
      )}
      {readings.length > 0 && (
        <Table
          label="Its readings"
          rows={readings.slice(0, MOST_SHOWN)}
          keyOf={(_, index) => index}
          columns={[
            { title: "Service", cell: ({ service }) => <ServiceLink id={service} /> },
            { title: "Time", cell: ({ time }) => <Clock time={time} /> },
            { title: "Values", cell: ({ values }) => <Values of={values} /> },
          ]}
        />
      )}
      {set_aside.length + warnings.length > 0 && (
        <div class="inset stack tight">
          <Warnings warnings={warnings.slice(0, MOST_SHOWN)} />
          {set_aside.slice(0, MOST_SHOWN).map(({ line, cause, reason }) => (
            <Callout key={`${line} ${reason}`} tone="warn" title={`Line ${line}: ${cause}.`}>
              <Prose text={reason} />
            </Callout>
          ))}
        </div>
      )}
    </>
  );
}
