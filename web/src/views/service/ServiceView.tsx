import { useCallback } from "preact/hooks";
import { answer, api } from "../../api/client";
import type { Service } from "../../api/types";
import { usePoll } from "../../api/usePoll";
import { DemoBar } from "../../demo/DemoBar";
import { Strike } from "../../demo/Strike";
import { useDemo } from "../../demo/useDemo";
import { DeleteButton } from "../../parts/DeleteButton";
import { Loaded } from "../../parts/Loaded";
import { Missing } from "../../parts/Missing";
import { Page } from "../../parts/Page";
import { State } from "../../parts/State";
import { Ago } from "../../parts/Time";
import { go, href } from "../../shell/address";
import { useSession } from "../../shell/session";
import { short } from "../../words/names";
import { About } from "./About";
import { Comparisons } from "./comparison/Comparisons";
import { standingOf } from "./comparison/trouble";
import { DescribeButton } from "./form/DescribeButton";
import { ModeCard } from "./ModeCard";
import { unitsByField } from "./observations";
import { QualityTable } from "./QualityTable";
import { Rdf } from "./Rdf";
import { Readings } from "./Readings";
import { Awaiting, StandIns, Users } from "./Relations";
import { Timing } from "./Timing";

export function ServiceView({ id }: { id: string }) {
  const ask = useCallback(
    (signal: AbortSignal) => answer(api.GET("/api/v1/services/{id}", { params: { path: { id } }, signal })),
    [id],
  );
  const polled = usePoll(ask);
  const demo = useDemo();
  const { mayOperate, limited } = useSession();
  const live = polled.data?.live;
  const remove = async () => {
    await answer(api.DELETE("/api/v1/services/{id}", { params: { path: { id } } }));
    go(href("services"));
  };
  if (polled.failure?.problem.status === 404) return <Missing what="service" name={id} list="services" />;
  const actions = (
    <>
      {!limited && (
        <a class="button" href={href("hierarchy", undefined, { focus: polled.data?.id })}>
          Show in the hierarchy
        </a>
      )}
      <DescribeButton label="Edit" id={polled.data?.id ?? id} />
      {mayOperate && !limited && (
        <DeleteButton name={id} onDelete={remove}>
          Its description is removed. Requests that use it move to a stand-in, or go blind.
        </DeleteButton>
      )}
    </>
  );
  return (
    <Page
      title={short(id)}
      parent={{ label: "Services", href: href("services") }}
      badge={live && <State pill of={standingOf(live)} />}
      lead={
        live &&
        (live.last_reading ? (
          <>
            Its last reading came <Ago time={live.last_reading} />.
          </>
        ) : (
          "It has sent no reading yet."
        ))
      }
      actions={live && actions}
    >
      {demo && live && (
        <DemoBar says="Break this sensor, and watch its requests move to a stand-in.">
          <Strike service={id} demo={demo} />
        </DemoBar>
      )}
      <Loaded from={polled}>{(service) => <Details service={service} />}</Loaded>
    </Page>
  );
}

function Details({ service }: { service: Service }) {
  const { id, live } = service;
  if (!live) return null;
  return (
    <div class="columns aside top">
      <div class="stack">
        <Readings id={id} units={unitsByField(service)} />
        <Comparisons id={id} comparisons={live.comparisons ?? []} />
        <QualityTable live={live} />
        <Rdf id={id} />
      </div>
      <div class="stack">
        <Users users={live.used_by ?? []} />
        <Awaiting requests={live.awaited_by ?? []} />
        <StandIns standIns={live.stand_ins ?? []} />
        <Timing live={live} />
        <About service={service} />
        <ModeCard id={id} mode={live.mode} until={live.mode_until} />
      </div>
    </div>
  );
}
