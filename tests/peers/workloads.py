"""The workloads as Eventloom's requests. The peers' forms of them are in the Java files."""

import random
import sys
from pathlib import Path
from typing import NamedTuple


class Workload(NamedTuple):
    name: str
    title: str
    # How many times the faster peer's rate we aim for.
    target: int


WORKLOADS = [
    Workload("sequence", "Each road: > 50 and then < 20 within 30 min", 10),
    Workload("conjunction", "400 requests: 3 roads < 30 within 10 min", 10),
    Workload("mean", "Each road: the sliding 30-minute mean", 3),
]

SEQUENCE = """detect slowdown for each $road:
  seq(speed@$road > 50, speed@$road < 20) within 30m
"""

# No mean of a few whole numbers is near this threshold, so rounding cannot decide a match.
MEAN = """detect crawl for each $road:
  avg(speed@$road over 30m) < 19.999
"""


def write(roads: list[int], folder: Path) -> None:
    """Writes NAME.loom for each workload, and the roads of each conjunction for the peers."""
    if len(roads) < 3:
        sys.exit("the conjunctions need readings of three roads or more")
    generator = random.Random(1)
    triples = [generator.sample(roads, 3) for _ in range(400)]
    conjunctions = [
        f"detect jam-{number}:\n  all(speed@{a} < 30, speed@{b} < 30, speed@{c} < 30) within 10m\n"
        for number, (a, b, c) in enumerate(triples)
    ]
    (folder / "sequence.loom").write_text(SEQUENCE)
    (folder / "mean.loom").write_text(MEAN)
    (folder / "conjunction.loom").write_text("".join(conjunctions))
    (folder / "conjunction.csv").write_text(
        "".join(f"{a},{b},{c}\n" for a, b, c in triples)
    )
