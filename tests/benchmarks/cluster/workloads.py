"""The benchmarks of the MMEA Bus thesis (sections 5.5.3 and 5.5.4), on generated sensors.

The thesis sends 470-byte XML to its micro-benchmarks and 20-byte CSV to its door example. All rows here are CSV.
"""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass

REQUEST = "bench"
HEADER = b"service,time,value\n"
# So many different instants are sent in turn.
CYCLE = 97


@dataclass(frozen=True)
class Workload:
    name: str
    pattern: str
    # How it differs from the thesis.
    difference: str
    # The thesis's best events a second, and on how many nodes.
    thesis: tuple[int, int]
    events: int
    # A feature has one sensor for each.
    properties: tuple[str, ...]
    # A feature's values at one instant.
    draw: Callable[[random.Random], tuple[float, ...]]
    # Values that are sure to match.
    closing: tuple[float, ...]
    # In place of `draw` where that gives too few matches to time.
    lively: Callable[[random.Random], tuple[float, ...]] | None = None

    def request(self) -> str:
        return f"detect {REQUEST} for each $f in Site: {self.pattern}\n"

    def services(self, features: int) -> str:
        return "".join(
            json.dumps(
                {
                    "id": f"{name[0]}{n}",
                    "feature": f"f{n}",
                    "class": "Site",
                    "observes": {name: "value"},
                }
            )
            + "\n"
            for n in range(features)
            for name in self.properties
        )

    def instant(
        self, features: range, values: Callable[[], tuple[float, ...]]
    ) -> list[bytes]:
        """One reading of each sensor, cut where the time goes."""
        rows = (
            f"{name[0]}{n},@,{value:g}\n"
            for n in features
            for name, value in zip(self.properties, values(), strict=True)
        )
        return "".join(rows).encode().split(b"@")

    def cycle(self, features: range) -> list[list[bytes]]:
        rng = random.Random(features.start)
        return [self.instant(features, lambda: self.draw(rng)) for _ in range(CYCLE)]


def level(rng: random.Random) -> tuple[float, ...]:
    return (rng.randrange(1000) / 10,)


def temperatures(rng: random.Random, open_share: float = 0.02) -> tuple[float, ...]:
    """Inside and outside a door, which is open at that share of the instants."""
    draught = 6 if rng.random() < open_share else 0
    return round(rng.gauss(21 - draught, 0.3), 1), round(rng.gauss(5 + draught, 0.3), 1)


IDENTITY = Workload(
    "identity",
    "x@$f as x",
    "A match also carries its id and its evidence.",
    (12_255, 10),
    200_000,
    ("x",),
    level,
    (99,),
)
SELECTION = Workload(
    "selection",
    "x@$f >= 90 as x",
    "It keeps 10%, as the thesis does.",
    (18_250, 10),
    600_000,
    ("x",),
    level,
    (99,),
)
AVERAGE = Workload(
    "average",
    "avg(x@$f over 1m) as mean",
    "Each sensor has its own window, of 60 readings. The thesis has one for all events, on one node.",
    (5_815, 10),
    200_000,
    ("x",),
    level,
    (99,),
)
JOIN = Workload(
    "join",
    "all(left@$f as a, right@$f as b) within 1m where a == b",
    "Each pair of sensors has two windows of 60 readings, and gives at most one match an instant. "
    "The thesis has one product of two 1,000-event windows, on one node.",
    (5_408, 10),
    600_000,
    ("left", "right"),
    lambda rng: (rng.randrange(1000), rng.randrange(1000)),
    (7, 7),
    lambda rng: (rng.randrange(10), rng.randrange(10)),
)
DOOR = Workload(
    "door",
    "all(abs(inside@$f - avg(inside@$f over 1m)) > 2, abs(outside@$f - avg(outside@$f over 1m)) > 2) within 10s",
    "The two deviations must lie within 10 s; the thesis pairs the latest of each, however old. "
    "Every door is monitored.",
    (28_206, 8),
    1_000_000,
    ("inside", "outside"),
    temperatures,
    (60, 60),
    lambda rng: temperatures(rng, open_share=0.3),
)
WORKLOADS = [IDENTITY, SELECTION, AVERAGE, JOIN, DOOR]
