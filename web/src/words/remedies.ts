// The server words its remedies for callers of the API and the command line. Here they are put for the dashboard.

/** Whole phrases, so that a route or a flag that is quoted from a user's input stays as it is. */
const PHRASES: [RegExp, string][] = [
  [/list them at \/api\/v1\/(?:services|streams)\b/, "look it up under Services or Requests"],
  [/list them at \/api\/v1\/requests\b/, "look it up under Requests"],
  [/list them at \/api\/v1\/escalations\b/, "see those that are running under Load"],
  [/list them at \/api\/v1\/mappings\b/, "see the stored ones under Connections, Mappings"],
  [/list them at \/api\/v1\/\w+/, "check the name, as it may have been removed"],
  [/replace it with PUT \/api\/v1\/escalations\/\d+, or stop it/, "press Replace or Stop beside that one"],
  [
    /edit that one with PUT \/api\/v1\/requests\/NAME or with `\?replace=true`/,
    "open that one and press Edit",
  ],
  [/, or POST it to \/api\/v1\/requests/, ", or start it with New request"],
  [/, or POST it to \/api\/v1\/services/, ", or add it under Services, Import"],
  [/store it with PUT \/api\/v1\/mappings\/NAME/, "save it under Connections, Mappings"],
  [/; requests that read each other can be edited together, with POST \/api\/v1\/requests\?replace=true/, ""],
  [/add it with PUT \/api\/v1\/brokers\/[^\s,]+/, "an administrator can add it under Connections, Brokers"],
  [/turn them on with PUT \/api\/v1\/outputs$/, "turn them on, and try again"],
  [
    /build its id from other fields with --service-id/,
    "build its id from other fields with the mapping's `service`",
  ],
  [/give `request` and `key` as an alarm shows them/, "check the instance's name, or leave it empty"],
  [/^`until` is (\S+), which is not after/, "the end is $1, which is not after"],
  [/^`from` is (\S+), which is after `to`/, "the period starts at $1, which is after its end"],
  [/name one of the workers at \/api\/v1\/cluster/, "name one of the workers listed under Cluster"],
  [/, here or to another gateway; \/api\/v1\/cluster shows the nodes/, "; Cluster shows the nodes"],
  [/\/api\/v1\/escalations says why/, "Load says why"],
  [/send the same call again after the seconds in Retry-After/, "try again in a moment"],
  [/send the same call again/, "try again"],
  [
    /add one with `eventloom peers add --forward`, or see its `refusal` at \/api\/v1\/peers/,
    "choose another strategy, or ask an administrator for a peer that takes forwarded work",
  ],
  [/start the server with --allow-host (\S+)/, "ask whoever starts the server to allow $1"],
  [/turn them on with PUT \/api\/v1\/outputs and \{"enabled": true\}/, "an operator can turn them on"],
  [
    /\/openapi\.json lists the routes; percent-encode an id that holds \/ or #/,
    "reload the page, as the server may have been upgraded",
  ],
];

export function inDashboardTerms(message: string): string {
  return PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), message);
}
