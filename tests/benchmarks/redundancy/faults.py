"""The faults that are put into one sensor. Each lasts until the readings end."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from sites import DAY, Series

# From the reference's leaving to the start of a fault.
DELAY = 2 * DAY
# In standard deviations of the sensor's own readings.
DRIFT, OFFSET, SPIKE = 2, 1.5, 10
SPIKING_SHARE, LOST_SHARE = 0.02, 0.35
MEAN_BURST = 30


@dataclass(frozen=True)
class Victim:
    """A sensor as its fault starts."""

    readings: Series
    last_value: float
    spread: float
    chance: random.Random


def drift(victim: Victim) -> Series:
    first, last = min(victim.readings), max(victim.readings)
    slope = DRIFT * victim.spread / max(last - first, 1)
    return {t: value + slope * (t - first) for t, value in victim.readings.items()}


def offset(victim: Victim) -> Series:
    return {t: value + OFFSET * victim.spread for t, value in victim.readings.items()}


def sticking(victim: Victim) -> Series:
    return dict.fromkeys(victim.readings, victim.last_value)


def spikes(victim: Victim) -> Series:
    return {
        time: value + SPIKE * victim.spread * (victim.chance.random() < SPIKING_SHARE)
        for time, value in victim.readings.items()
    }


def packet_loss(victim: Victim) -> Series:
    recovers = 1 / MEAN_BURST
    fails = recovers * LOST_SHARE / (1 - LOST_SHARE)
    kept, is_down = {}, False
    for time, value in victim.readings.items():
        if victim.chance.random() < (recovers if is_down else fails):
            is_down = not is_down
        if not is_down:
            kept[time] = value
    return kept


@dataclass(frozen=True)
class Fault:
    name: str
    description: str
    spoil: Callable[[Victim], Series]

    def inject(self, readings: Series, onset: int, chance: random.Random) -> Series:
        before = {time: value for time, value in readings.items() if time < onset}
        after = {time: value for time, value in readings.items() if time >= onset}
        spread = statistics.pstdev(readings.values())
        return before | self.spoil(Victim(after, before[max(before)], spread, chance))


NONE = Fault("none", "The readings as they are", lambda victim: victim.readings)
FAULTS = [
    Fault("drift", f"Rises steadily, to {DRIFT} SD too high at the end", drift),
    Fault("offset", f"Reads {OFFSET} SD too high", offset),
    Fault("sticking", "Repeats its last value", sticking),
    Fault("spikes", f"{SPIKING_SHARE:.0%} of readings are {SPIKE} SD too high", spikes),
    Fault(
        "packet loss",
        f"Loses {LOST_SHARE:.0%} of readings, in bursts of {MEAN_BURST} on average",
        packet_loss,
    ),
    Fault("death", "Sends nothing", lambda _: {}),
]
