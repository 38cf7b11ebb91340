// How each type of notice opens. The server's detail follows as a second sentence.

import type { Place } from "../../parts/PlaceLink";

type Family = "service" | "source" | "broker" | "subscription" | "mapping" | "peer" | "request";

/** A look, a sentence in which `%` stands for the subject, and what the subject is unless its name says so. */
type Wording = [look: string, sentence: string, family?: Family];

const WORDINGS: Record<string, Wording> = {
  down: ["down", "% is down.", "service"],
  up: ["up", "% is up.", "service"],
  fault: ["faulty", "% is faulty.", "service"],
  clock: ["clock", "Clock of %.", "service"],
  calibration: ["calibration", "Calibration of %.", "service"],
  disagreement: ["disagreement", "% disagrees with an equivalent.", "service"],
  useless: ["useless", "% does not follow its reference.", "service"],
  quality_stream: ["degraded", "The quality reports of % have a problem.", "service"],
  gap: ["degraded", "There may be a gap in the data from %."],
  no_instance: ["degraded", "% lacks an instance.", "request"],
  clearing: ["degraded", "Update on the pattern that clears the alarms of %.", "request"],
  broken_reader: ["degraded", "% reads a stream that has changed."],
  escalation: ["overloaded", "The handling of overload has changed for %."],
  forwarding: ["overloaded", "Work for % is not being forwarded."],
  source_down: ["down", "The connection to % is down.", "source"],
  source_up: ["up", "The connection to % is back.", "source"],
  source_loss: ["degraded", "Messages from % may have been lost.", "source"],
  device_registered: ["active", "% has found new devices.", "source"],
  device_refused: ["degraded", "% has refused new devices.", "source"],
  mapping: ["degraded", "The mapping % is broken.", "mapping"],
  set_aside: ["set_aside", "Readings have been set aside."],
  peer_down: ["down", "The connection to % is down.", "peer"],
  peer_up: ["up", "The connection to % is back.", "peer"],
  subscription_failing: ["subscription", "% is not delivering.", "subscription"],
  subscription_recovered: ["up", "% delivers again.", "subscription"],
  subscription_lagging: ["lagging", "% is falling behind.", "subscription"],
  subscription_caught_up: ["up", "% has caught up.", "subscription"],
  subscription_idle: ["degraded", "% has nothing to read.", "subscription"],
  subscription_behind: ["degraded", "% has missed messages.", "subscription"],
  subscription_refused: ["refused", "The receiver of % has refused a message.", "subscription"],
  outputs: ["paused", "The outputs have been turned on or off."],
  site: ["degraded", "Applying the site's files was interrupted."],
  restart: ["active", "The server has restarted."],
  retention: ["retention", "History has been dropped early."],
  storage_failing: ["storage", "Storage is failing."],
  storage_recovered: ["up", "Storage works again."],
  storage_damage: ["degraded", "Stored data were damaged."],
};

const PREFIXED = /^(source|broker|peer)s\/(.+)$/s;

/** The words before and after the subject, which has no `name` if the sentence does without it. */
type Opening = { look: string; before: string; name?: string; place?: Place; after?: string };

export function openingOf(type: string, subject: string): Opening {
  const [look, sentence, usual] = WORDINGS[type] ?? [type, `Notice about %: ${type.replaceAll("_", " ")}.`];
  const [before = "", after] = sentence.split("%");
  if (after === undefined) return { look, before };
  // A service's id, or a name that a user chose, may itself begin like a prefix.
  const mayHavePrefix = usual === undefined || usual === "source" || usual === "peer";
  const [, prefix, name = subject] = (mayHavePrefix && PREFIXED.exec(subject)) || [];
  const family = (prefix as Family | undefined) ?? usual;
  const isNamed =
    family === "source" || family === "broker" || family === "peer" || family === "subscription";
  const noun = isNamed ? `${before ? "the" : "The"} ${family} ` : "";
  return { look, before: before + noun, name, place: family && placeOf(family, name), after };
}

function placeOf(family: Family, name: string): Place | undefined {
  if (family === "peer") return undefined;
  if (family === "mapping") return { view: "mappings" };
  if (family === "service" || family === "request") return { view: `${family}s`, subject: name };
  return { view: "connections", query: { tab: `${family}s` } };
}
