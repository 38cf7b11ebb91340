"""Generates seeded composition problems, as the files that `eventloom compose` reads."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

SENSORS_PER_FEATURE = 11
MAX_LATENCY_MS = 280
MIN_SECURITY = 2
ACCURACY_PER_SIGNAL = 0.968
DECOY_SHARE = 0.15


@dataclass(frozen=True)
class Kind:
    """A request over `signals` features, in a catalog that has `unrelated` features more."""

    operator: str
    signals: int
    complex_services: int
    unrelated: int = 0

    @property
    def min_accuracy(self) -> float:
        return round(ACCURACY_PER_SIGNAL**self.signals, 3)


@dataclass(frozen=True)
class Qos:
    accuracy: float
    latency_ms: int
    security: int
    price: int

    @property
    def is_allowed(self) -> bool:
        return self.latency_ms <= MAX_LATENCY_MS and self.security >= MIN_SECURITY


@dataclass(frozen=True)
class Service:
    """A service that can serve the request, and the signals that it covers."""

    signals: tuple[int, ...]
    qos: Qos


@dataclass(frozen=True)
class Instance:
    kind: Kind
    folder: Path
    usable: dict[str, Service]
    catalog_size: int


def generate(kind: Kind, seed: int, folder: Path) -> Instance:
    """Writes services.jsonl and request.loom. `kind.unrelated` does not change the usable services."""
    rng = random.Random(seed)
    usable: dict[str, Service] = {}
    lines: list[dict[str, object]] = []
    for number in range(kind.complex_services):
        signals = _operands(kind, rng)
        if rng.random() < DECOY_SHARE:
            # Better than any other, but reusing it would change the matches.
            pattern, qos = _decoy(kind, signals, rng), Qos(1, 1, 5, 1)
        else:
            pattern, qos = (
                _pattern(kind, signals, 30, rng.choice([10, 15, 60])),
                _qos(len(signals), rng),
            )
            usable[f"c{number}"] = Service(tuple(signals), qos)
        lines.append({"id": f"c{number}", "pattern": pattern, "qos": vars(qos)})
    for feature in range(kind.signals + kind.unrelated):
        for number in range(SENSORS_PER_FEATURE):
            name, qos = f"s{feature}-{number}", _qos(1, rng)
            if feature < kind.signals:
                usable[name] = Service((feature,), qos)
            sensor = {"id": name, "feature": f"s{feature}", "qos": vars(qos)}
            lines.append({**sensor, "observes": ["speed"]})
    rng.shuffle(lines)

    folder.mkdir(parents=True)
    text = "".join(json.dumps(line) + "\n" for line in lines)
    (folder / "services.jsonl").write_text(text)
    (folder / "request.loom").write_text(
        "detect jam:\n"
        f"  {_pattern(kind, list(range(kind.signals)), 30, 10)}\n"
        f"  require accuracy >= {kind.min_accuracy}, latency <= {MAX_LATENCY_MS}ms,"
        f" security >= {MIN_SECURITY}\n"
        "  prefer price 1\n"
    )
    return Instance(kind, folder, usable, len(lines))


def _qos(size: int, rng: random.Random) -> Qos:
    """The more accurate cost more, so that the accuracy bound binds."""
    grade = rng.random()
    return Qos(
        accuracy=round((0.9 + 0.1 * grade) ** size, 4),
        latency_ms=rng.randrange(300),
        security=rng.randint(1, 5),
        price=round(size * (12 + 88 * grade) * rng.uniform(0.55, 1.4)),
    )


def _operands(kind: Kind, rng: random.Random) -> list[int]:
    size = rng.randint(2, 6)
    if kind.operator != "seq":
        return rng.sample(range(kind.signals), size)
    start = rng.randint(0, kind.signals - size)
    return list(range(start, start + size))


def _decoy(kind: Kind, signals: list[int], rng: random.Random) -> str:
    if kind.operator != "any" and rng.random() < 0.3:
        return _pattern(kind, signals, 30, 5)
    return _pattern(kind, signals, rng.choice([25, 35]), 10)


def _pattern(kind: Kind, signals: list[int], threshold: int, minutes: int) -> str:
    operands = ", ".join(f"speed@s{signal} < {threshold}" for signal in signals)
    window = "" if kind.operator == "any" else f" within {minutes}m"
    return f"{kind.operator}({operands}){window}"
