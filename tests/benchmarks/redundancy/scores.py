"""How well a method found the hours above the threshold, and how long a sensor was outvoted."""

from collections.abc import Sequence
from dataclasses import dataclass

from replay import Outvote


@dataclass(frozen=True)
class Score:
    right: int
    false: int
    missed: int

    @property
    def wrong(self) -> int:
        return self.false + self.missed

    @property
    def precision(self) -> float | None:
        return (
            self.right / (self.right + self.false) if self.right + self.false else None
        )

    @property
    def recall(self) -> float:
        return self.right / (self.right + self.missed)

    @property
    def f1(self) -> float:
        return 2 * self.right / (2 * self.right + self.wrong)


def score(found: set[int], true: set[int]) -> Score:
    return Score(len(found & true), len(found - true), len(true - found))


def pool(scores: Sequence[Score]) -> Score:
    return Score(
        sum(one.right for one in scores),
        sum(one.false for one in scores),
        sum(one.missed for one in scores),
    )


def outvoted_share(outvotes: list[Outvote], sensor: str, start: int, end: int) -> float:
    """An outvote counts from when the sensor parted from the others."""
    total, counted = 0.0, float(start)
    for outvote in outvotes:
        first, last = max(outvote.since, counted), min(outvote.ended, end)
        if outvote.sensor == sensor and first < last:
            total, counted = total + last - first, last
    return total / (end - start)


def time_to_outvote(outvotes: list[Outvote], sensor: str, onset: int) -> float | None:
    """Until the notice. It is negative if the sensor was outvoted already."""
    own = (one for one in outvotes if one.sensor == sensor and one.ended > onset)
    return min((one.decided - onset for one in own), default=None)
