import { answer, api } from "../../api/client";
import { useAnswer } from "../../api/useAnswer";
import { useDemo } from "../../demo/useDemo";
import { ExampleList } from "../../parts/ExampleList";
import { useSession } from "../../shell/session";

export function Examples({ onChoose }: { onChoose: (text: string) => void }) {
  const demo = useDemo(60_000);
  const session = useSession();
  const own = useAnswer(session.demo && !session.limited ? null : fromRegistry).data ?? [];
  // Continuous SPARQL reads the whole registry, so a limited token may not start it.
  const allowed = own.filter(({ text }) => !session.limited || text.startsWith("detect"));
  return <ExampleList examples={demo?.examples ?? allowed} onChoose={onChoose} />;
}

/** Written around a signal that is really registered, so that they have a plan. */
async function fromRegistry(signal: AbortSignal) {
  const first = async (kind: "property" | "feature", property?: string) =>
    (await answer(api.GET("/api/v1/vocabulary", { params: { query: { kind, property, limit: 1 } }, signal })))
      .terms[0];
  const property = await first("property");
  const feature = property && (await first("feature", property.name));
  const what = property?.text ?? "temperature";
  const one = `${what}@${feature?.text ?? "cellar"}`;
  return [
    { title: "A threshold", text: `detect too-high:\n  ${one} > 30 as value\n` },
    {
      title: "A sudden drop",
      text: `detect sudden-drop:\n  seq(${one} as before, ${one} as after) within 10m\n  where before - after > 10\n`,
    },
    {
      title: "An average, with a bound on quality",
      text: `detect average:\n  avg(${one} per 5m) as mean\n  require accuracy >= 90%\n`,
    },
    {
      title: "An alarm for every place",
      text: `detect high for each $place:\n  ${what}@$place > 30 for 5m as value\n  clear after 30m\n`,
    },
    {
      title: "Something that does not happen",
      text: `detect stays-high:\n  seq(${one} > 30, no ${one} < 25 for 15m)\n`,
    },
    {
      title: "Continuous SPARQL",
      text: `REGISTER RSTREAM <peak> AS\nSELECT (MAX(?value) AS ?peak)\nFROM NAMED WINDOW <w> ON ${one} [RANGE 10m STEP 1m]\nWHERE { WINDOW <w> { ?reading sosa:hasSimpleResult ?value } }\n`,
    },
  ];
}
