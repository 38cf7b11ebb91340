import { useState } from "preact/hooks";
import { answer, api } from "../../api/client";
import { usePoll } from "../../api/usePoll";
import { Card } from "../../parts/Card";
import { Pager } from "../../parts/Pager";
import { href } from "../../shell/address";
import { short } from "../../words/names";
import { amount } from "../../words/numbers";
import { tabHref } from "../connections/tabs";

const PAGE = 8;
const SEARCHED = 1000;

/** In the order of their ids, so that a new message moves none. */
async function ask(signal: AbortSignal) {
  const query = { cause: "unknown service", limit: SEARCHED };
  const { set_aside, total } = await answer(api.GET("/api/v1/set-aside", { params: { query }, signal }));
  return {
    devices: [...new Set(set_aside.flatMap(({ device }) => device ?? []))].sort(),
    isPartial: total > SEARCHED,
  };
}

export function UnknownDevices({ onRegister }: { onRegister: (id: string) => void }) {
  const [offset, setOffset] = useState(0);
  const { devices = [], isPartial } = usePoll(ask, 5000).data ?? {};
  if (devices.length === 0) return null;
  return (
    <Card flush title="Unknown devices" note={isPartial && `in the newest ${amount(SEARCHED)} entries`}>
      <ul class="entries small">
        {devices.slice(offset, offset + PAGE).map((device) => (
          <li key={device}>
            <div>
              <a class="name" title={device} href={href("set-aside", undefined, { device })}>
                {short(device)}
              </a>
            </div>
            <button
              type="button"
              class="button compact"
              aria-label={`Register ${device}`}
              onClick={() => onRegister(device)}
            >
              Register
            </button>
          </li>
        ))}
      </ul>
      <Pager offset={offset} size={PAGE} total={devices.length} onMove={setOffset} />
      <p class="inset ruled muted small">
        A device's rows are retried when you register it here. For many,{" "}
        <a href={href("import")}>import a table</a>, or have <a href={tabHref("sources")}>their source</a>{" "}
        register new devices.
      </p>
    </Card>
  );
}
