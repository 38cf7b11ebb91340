import type { ComponentChildren } from "preact";
import type { Concern } from "../../api/types";
import { Card } from "../../parts/Card";
import { Empty } from "../../parts/Empty";
import { PlaceLink } from "../../parts/PlaceLink";
import { Quoting } from "../../parts/Prose";
import { Scroller } from "../../parts/Scroller";
import { State } from "../../parts/State";
import { Steady } from "../../parts/Steady";
import { Ago } from "../../parts/Time";
import { amount, counted } from "../../words/numbers";
import { are, detailOf, type Kind, nameOf, placeOf, wordingOf, worstFirst } from "./concerns";
import { type Situation, unseen } from "./verdict";

type Line = { key: string; state: string; says?: string; text: ComponentChildren; since?: string | null };

export function Attention({ situation }: { situation: Situation }) {
  const lines = linesOf(situation);
  return (
    <Card flush title="Needs attention" note={lines.length > 0 && "worst first"} stale={!situation.online}>
      <Steady rows={lines} keyOf={({ key }) => key}>
        {(rows) =>
          rows.length === 0 ? (
            <Nothing situation={situation} />
          ) : (
            <Scroller label="What needs attention">
              <ul class="entries concerns">
                {rows.map(({ key, row: { state, says, text, since }, gone }) => (
                  <li key={key}>
                    {gone ? <State of="gone" /> : <State of={state} says={says} />}
                    <div>{text}</div>
                    {since && <Ago time={since} />}
                  </li>
                ))}
              </ul>
            </Scroller>
          )
        }
      </Steady>
    </Card>
  );
}

function Nothing({ situation: { overview, online, escalations } }: { situation: Situation }) {
  const hidden = unseen(overview);
  if (!online) return <Empty title="Not known until the server answers" />;
  if (hidden)
    return (
      <Empty icon="lock" title="Nothing that your token covers">
        {hidden}
      </Empty>
    );
  if (escalations === undefined) return <Empty title="The load is not known yet" />;
  return <Empty icon="check" title="Nothing needs attention" />;
}

function linesOf({ overview: { attention, omitted }, escalations }: Situation): Line[] {
  const concerns = worstFirst(attention);
  const lines = concerns.flatMap((concern) => {
    const more = omitted[concern.kind];
    const isLast = concern === concerns.findLast(({ kind }) => kind === concern.kind);
    return more && isLast ? [concernLine(concern), omittedLine(concern.kind, more)] : [concernLine(concern)];
  });
  // Up to 80 lines about single sensors and rows follow, and would bury it.
  const minor = lines.findIndex(({ state }) =>
    ["down", "faulty", "unknown_device", "set_aside"].includes(state),
  );
  return escalations ? lines.toSpliced(minor < 0 ? lines.length : minor, 0, loadLine(escalations)) : lines;
}

function concernLine(concern: Concern): Line {
  const { kind, subject, count, since, severity } = concern;
  const isSummary = kind === "alarm" || kind === "acknowledged";
  const text = (
    <>
      <PlaceLink to={placeOf(concern)} title={concern.key ?? subject}>
        {nameOf(concern)}
      </PlaceLink>
      {wordingOf(kind).noun === "request" && count > 1 && ` and ${amount(count - 1)} more`}{" "}
      <span class="muted">{isSummary ? detailOf(concern) : <Quoting text={detailOf(concern)} />}</span>
    </>
  );
  const look = kind === "alarm" && severity ? { state: severity, says: "Alarm" } : { state: kind };
  return { key: `${kind} ${subject}`, ...look, text, since };
}

function omittedLine(kind: Kind, count: number): Line {
  const { noun, place } = wordingOf(kind);
  return { key: kind, state: kind, text: <PlaceLink to={place}>{counted(count, `more ${noun}`)}</PlaceLink> };
}

function loadLine(escalations: number): Line {
  const text = (
    <>
      <PlaceLink to={{ view: "load" }}>Load</PlaceLink>{" "}
      <span class="muted">{are(escalations, "escalation")} running.</span>
    </>
  );
  return { key: "escalation", state: "escalation", text };
}
