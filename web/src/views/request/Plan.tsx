import { useState } from "preact/hooks";
import type { Demo, Explanation, Instance } from "../../api/types";
import { useStatuses } from "../../api/useStatuses";
import { DemoBar } from "../../demo/DemoBar";
import { SensorChoice, Strike } from "../../demo/Strike";
import { useDemo } from "../../demo/useDemo";
import { Medians } from "../../graph/Medians";
import { PlanGraph } from "../../graph/PlanGraph";
import { Card } from "../../parts/Card";
import { href, offerId } from "../../shell/address";
import { useSession } from "../../shell/session";
import { Members } from "./Members";

export function Plan({ name, instance: { key, plan, explanation } }: { name: string; instance: Instance }) {
  const statuses = useStatuses();
  const demo = useDemo();
  const focus = offerId(name, key);
  const link = !useSession().limited && (
    <a class="small" href={href("hierarchy", undefined, { focus })}>
      Show in the hierarchy
    </a>
  );
  if (!explanation) return null;
  return (
    <>
      {demo && <MemberControls key={focus} demo={demo} members={explanation.members} />}
      <Card flush title="Plan" note={`number ${plan}`} actions={link}>
        <PlanGraph
          label="The plan in use"
          tree={explanation.tree}
          members={explanation.members}
          statuses={statuses}
        />
        <Medians of={explanation} />
        <Members members={explanation.members} />
      </Card>
    </>
  );
}

/** A sensor that was struck here stays on offer after it has left the plan, so that it can be revived. */
function MemberControls({ demo, members }: { demo: Demo; members: Explanation["members"] }) {
  const [struck, setStruck] = useState<string[]>([]);
  const [chosen, setChosen] = useState<string>();
  const inUse = members.map(({ id }) => id).filter((id) => !id.startsWith("request/"));
  const offered = [...new Set([...inUse, ...struck])];
  const service = offered.find((id) => id === chosen) ?? offered[0];
  if (!service) return null;
  const onStrike = () => {
    setChosen(service);
    setStruck([...struck, service]);
  };
  return (
    <DemoBar says="Break a member, and watch.">
      <SensorChoice offered={offered} service={service} onChoose={setChosen} />
      <Strike service={service} demo={demo} onStrike={onStrike} />
    </DemoBar>
  );
}
