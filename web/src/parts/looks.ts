// Each state has a shape and a word of its own, so that colour is never the only sign.

type Tone = "good" | "warn" | "bad" | "neutral" | "accent";

/** Paths in a box of 14 by 14, to be filled by the even-odd rule. */
const SHAPES = {
  dot: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9Z",
  ring: "M7 2a5 5 0 1 0 0 10A5 5 0 0 0 7 2Zm0 1.6a3.4 3.4 0 1 1 0 6.8 3.4 3.4 0 0 1 0-6.8Z",
  half: "M7 1.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11ZM7 3a4 4 0 0 1 0 8Z",
  triangle: "M7 .8 13.8 13H.2ZM6.3 5v4h1.4V5Zm0 5v1.5h1.4V10Z",
  cross:
    "M2.5 1h9L13 2.5v9L11.5 13h-9L1 11.5v-9ZM4.8 3.7 3.7 4.8 5.9 7 3.7 9.2l1.1 1.1L7 8.1l2.2 2.2 1.1-1.1L8.1 7l2.2-2.2-1.1-1.1L7 5.9Z",
  diamond: "M7 .2 13.8 7 7 13.8.2 7ZM6.3 3.6v4h1.4v-4Zm0 5.2v1.5h1.4V8.8Z",
  pause: "M3 2.5h3v9H3Zm5 0h3v9H8Z",
};

type Look = { word: string; tone: Tone; shape: string };

const LOOKS: Record<string, Look> = {
  ok: { word: "OK", tone: "good", shape: SHAPES.dot },
  degraded: { word: "Degraded", tone: "warn", shape: SHAPES.triangle },
  blind: { word: "Blind", tone: "bad", shape: SHAPES.cross },
  up: { word: "Up", tone: "good", shape: SHAPES.dot },
  unheard: { word: "No readings yet", tone: "neutral", shape: SHAPES.ring },
  recovering: { word: "Recovering", tone: "warn", shape: SHAPES.half },
  faulty: { word: "Faulty", tone: "warn", shape: SHAPES.triangle },
  outvoted: { word: "Outvoted", tone: "warn", shape: SHAPES.triangle },
  disagreement: { word: "Disagrees", tone: "warn", shape: SHAPES.half },
  useless: { word: "Useless", tone: "bad", shape: SHAPES.cross },
  calibration: { word: "Calibrated", tone: "accent", shape: SHAPES.dot },
  down: { word: "Down", tone: "bad", shape: SHAPES.cross },
  maintenance: { word: "Maintenance", tone: "neutral", shape: SHAPES.pause },
  connecting: { word: "Connecting", tone: "warn", shape: SHAPES.half },
  active: { word: "Active", tone: "accent", shape: SHAPES.dot },
  calm: { word: "Keeping up", tone: "good", shape: SHAPES.dot },
  overloaded: { word: "Overloaded", tone: "warn", shape: SHAPES.triangle },
  feasible: { word: "Meets its bounds", tone: "good", shape: SHAPES.dot },
  unknown: { word: "Unknown", tone: "neutral", shape: SHAPES.ring },
  partial: { word: "Partly met", tone: "warn", shape: SHAPES.half },
  behind: { word: "Behind", tone: "warn", shape: SHAPES.half },
  escalated: { word: "Escalation running", tone: "warn", shape: SHAPES.triangle },
  paused: { word: "Paused", tone: "neutral", shape: SHAPES.pause },
  raised: { word: "Raised", tone: "bad", shape: SHAPES.diamond },
  acknowledged: { word: "Acknowledged", tone: "warn", shape: SHAPES.half },
  cleared: { word: "Cleared", tone: "neutral", shape: SHAPES.ring },
  withdrawn: { word: "Withdrawn", tone: "neutral", shape: SHAPES.ring },
  alarm: { word: "Alarm", tone: "bad", shape: SHAPES.diamond },
  critical: { word: "Critical", tone: "bad", shape: SHAPES.cross },
  major: { word: "Major", tone: "bad", shape: SHAPES.diamond },
  minor: { word: "Minor", tone: "warn", shape: SHAPES.triangle },
  warning: { word: "Warning", tone: "warn", shape: SHAPES.half },
  info: { word: "Info", tone: "accent", shape: SHAPES.ring },
  pending: { word: "Scheduled", tone: "accent", shape: SHAPES.ring },
  expired: { word: "Ended", tone: "neutral", shape: SHAPES.ring },
  gone: { word: "Left this list", tone: "neutral", shape: SHAPES.ring },
  storage: { word: "Storage", tone: "bad", shape: SHAPES.cross },
  retention: { word: "Short history", tone: "warn", shape: SHAPES.triangle },
  peer: { word: "Peer down", tone: "bad", shape: SHAPES.cross },
  subscription: { word: "Undelivered", tone: "bad", shape: SHAPES.cross },
  outputs: { word: "Outputs off", tone: "bad", shape: SHAPES.pause },
  refused: { word: "Refused", tone: "warn", shape: SHAPES.triangle },
  overload: { word: "Overload", tone: "warn", shape: SHAPES.triangle },
  unknown_device: { word: "Unregistered", tone: "warn", shape: SHAPES.triangle },
  set_aside: { word: "Set aside", tone: "warn", shape: SHAPES.triangle },
  escalation: { word: "Overload", tone: "warn", shape: SHAPES.triangle },
  starting: { word: "Starting", tone: "warn", shape: SHAPES.half },
  leaving: { word: "Leaving", tone: "neutral", shape: SHAPES.pause },
  silent: { word: "Silent", tone: "bad", shape: SHAPES.cross },
  lagging: { word: "Lagging", tone: "warn", shape: SHAPES.triangle },
  unassigned: { word: "Unassigned", tone: "bad", shape: SHAPES.cross },
  broker: { word: "No broker", tone: "bad", shape: SHAPES.cross },
  source: { word: "Source down", tone: "bad", shape: SHAPES.cross },
};

export function lookOf(state: string): Look {
  return LOOKS[state] ?? { word: state, tone: "neutral", shape: SHAPES.ring };
}

/** Worst first. */
export const STATES = ["blind", "degraded", "ok"] as const;
export const SEVERITIES = ["critical", "major", "minor", "warning", "info"] as const;
export const STATUSES = ["down", "faulty", "recovering", "maintenance", "up"] as const;
/** The server's statuses, and the one that the dashboard tells apart from `up`. */
export const STANDINGS = ["down", "faulty", "recovering", "maintenance", "unheard", "up"] as const;
