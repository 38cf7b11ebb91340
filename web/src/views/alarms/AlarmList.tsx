import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Alarm } from "../../api/types";
import { Steady } from "../../parts/Steady";
import { AlarmRow, type RowOptions } from "./AlarmRow";
import { SilenceDialog } from "./SilenceDialog";
import type { Found } from "./selection";
import "./alarms.css";

type Props = RowOptions & { found: Found; empty: ComponentChildren };

export function AlarmList({ found: { alarms, scope }, empty, ...options }: Props) {
  const [silencing, setSilencing] = useState<Alarm>();
  return (
    <>
      <Steady rows={alarms} keyOf={({ id }) => id} scope={scope}>
        {(rows) =>
          rows.length === 0 ? (
            empty
          ) : (
            <ul class="alarms" aria-label="The alarms">
              {rows.map(({ key, row, gone }) => (
                <AlarmRow
                  key={key}
                  alarm={row}
                  gone={gone}
                  onSilence={() => setSilencing(row)}
                  {...options}
                />
              ))}
            </ul>
          )
        }
      </Steady>
      {silencing && <SilenceDialog of={silencing} by={options.by} onClose={() => setSilencing(undefined)} />}
    </>
  );
}
