import { useCallback, useState } from "preact/hooks";
import { answer, api } from "../api/client";
import type { Demo } from "../api/types";
import { usePoll } from "../api/usePoll";
import { RequestLink } from "../parts/Links";
import { href } from "../shell/address";
import { DemoBar } from "./DemoBar";
import { Burst, SensorChoice, Strike } from "./Strike";

/** Offers the sensors whose loss would show: those that a plan uses, and those that are already struck. */
export function CityControls({ demo }: { demo: Demo }) {
  const ask = useCallback(
    (signal: AbortSignal) =>
      answer(api.GET("/api/v1/directory", { params: { query: { used: true, limit: 500 } }, signal })),
    [],
  );
  const services = usePoll(ask, 2000).data?.services ?? [];
  const used = services.toSorted((one, other) => other.users - one.users).map(({ id }) => id);
  const [chosen, setChosen] = useState<string>();
  const [says, setSays] = useState(
    <>This city is generated. Break a sensor that is in use, and watch its requests recover.</>,
  );
  const service = chosen ?? used[0];
  if (!service) return null;
  const offered = [...new Set([service, ...used, ...demo.faults.map((struck) => struck.service)])].sort();
  const onStrike = async () => {
    setChosen(service);
    const { live } = await answer(api.GET("/api/v1/services/{id}", { params: { path: { id: service } } }));
    const user = live?.used_by?.[0];
    if (user)
      setSays(
        <>
          Done. Watch <RequestLink name={user.request} instance={user.key} /> find a stand-in for {service}.
        </>,
      );
  };
  return (
    <DemoBar says={<span role="status">{says}</span>}>
      <SensorChoice offered={offered} service={service} onChoose={setChosen} />
      <Strike service={service} demo={demo} onStrike={onStrike} />
      <Burst
        demo={demo}
        onStart={() =>
          setSays(
            <>
              Readings are flooding in. Watch{" "}
              <a class="name" href={href("load")}>
                the load
              </a>
              .
            </>,
          )
        }
      />
    </DemoBar>
  );
}
