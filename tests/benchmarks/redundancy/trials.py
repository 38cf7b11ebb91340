"""Tries every method with one fault in each of the sensors in turn."""

import random
from dataclasses import dataclass

import baselines
from faults import DELAY, Fault
from replay import CLAUSES, Eventloom, Outvote
from scores import Score, score
from sites import Series, Site


@dataclass(frozen=True)
class Trial:
    """`sensor` is the cheapest, and has the fault. The rest goes by method."""

    sensor: str
    scores: dict[str, Score]
    outvotes: dict[str, list[Outvote]]


@dataclass(frozen=True)
class Experiment:
    site: Site
    eventloom: Eventloom
    seed: int

    @property
    def onset(self) -> int:
        return self.site.reference_leaves + DELAY

    @property
    def true_hours(self) -> set[int]:
        return self.above(self.site.withheld_reference)

    def above(self, means: Series) -> set[int]:
        return {hour for hour, mean in means.items() if mean > self.eventloom.threshold}

    def trials(self, fault: Fault, calibrate: bool = True) -> list[Trial]:
        return [self.trial(fault, sensor, calibrate) for sensor in self.site.sensors]

    def trial(self, fault: Fault, sensor: str, calibrate: bool) -> Trial:
        site = self.site
        chance = random.Random(f"{self.seed} {fault.name} {sensor}")
        spoiled = fault.inject(site.sensors[sensor], self.onset, chance)
        sensors = site.sensors | {sensor: spoiled}
        estimates = baselines.estimates(sensors, sensor, site.known_reference)
        found = {method: self.above(means) for method, means in estimates.items()}
        outvotes = {}
        for method in CLAUSES:
            replay = self.eventloom.replay(method, sensors, sensor, calibrate)
            found[method], outvotes[method] = replay.hours, replay.outvotes
        scores = {
            method: score(hours & set(site.withheld_reference), self.true_hours)
            for method, hours in found.items()
        }
        return Trial(sensor, scores, outvotes)
