"""Three sensors and a reference that stand in one place: read from a folder, or generated.

The folder's layout is that of the example data of the US EPA's `USEPA/sensortoolkit` (MIT licence).
"""

import csv
import math
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

MINUTE, HOUR, DAY = 60, 3_600, 86_400
SENSORS = 3
REFERENCE_DAYS = 7
GENERATED_START, GENERATED_DAYS = 1_767_225_600, 30

# Values by their time in seconds, in order. An hour goes by the time of its end.
Series = dict[int, float]


@dataclass(frozen=True)
class Site:
    label: str
    sensors: dict[str, Series]
    reference: Series

    @cached_property
    def start(self) -> int:
        return min(min(readings) for readings in self.sensors.values())

    @cached_property
    def end(self) -> int:
        return max(max(readings) for readings in self.sensors.values())

    @cached_property
    def reference_leaves(self) -> int:
        return hour_of(self.start) + REFERENCE_DAYS * DAY - HOUR

    @cached_property
    def known_reference(self) -> Series:
        """All that a method may see of the reference."""
        hours = self.reference.items()
        return {h: v for h, v in hours if self.start < h <= self.reference_leaves}

    @cached_property
    def withheld_reference(self) -> Series:
        """The hours that are scored. One in which no sensor has a reading is left out."""
        covered = {hour_of(time) for one in self.sensors.values() for time in one}
        return {
            hour: value
            for hour, value in self.reference.items()
            if self.reference_leaves < hour <= self.end and hour in covered
        }


def hour_of(time: int) -> int:
    return time // HOUR * HOUR + HOUR


def read(folder: Path, pollutant: str) -> Site:
    files = sorted(folder.glob("sensor-*.csv"))
    if len(files) != SENSORS:
        raise ValueError(f"{folder} has {len(files)} sensor-*.csv, and needs {SENSORS}")
    sensors = {file.stem: read_sensor(file, pollutant) for file in files}
    reference = read_reference(folder / "reference.csv", pollutant)
    return Site(f"{pollutant} recorded in `{folder.name}`", sensors, reference)


def read_sensor(file: Path, pollutant: str) -> Series:
    """Title rows come before a header such as `Time,NO2 (ppb),O3 (ppb)`."""
    rows = csv.reader(file.read_text("utf-8-sig").splitlines())
    header = next((row for row in rows if row[:1] == ["Time"]), [])
    names = [cell.partition(" (")[0] for cell in header]
    if pollutant not in names:
        raise ValueError(f"{file} has no header with Time and {pollutant}")
    column = names.index(pollutant)
    filled = (row for row in rows if len(row) > column and row[column])
    return in_order(file, {seconds(row[0]): float(row[column]) for row in filled})


def read_reference(file: Path, pollutant: str) -> Series:
    """A row has the start of its hour. One that failed quality control is left out."""
    values = {}
    try:
        for row in csv.DictReader(file.read_text("utf-8-sig").splitlines()):
            is_valid = row["Value"] and row.get("QC Code", "0") == "0"
            if is_valid and row["Param"].partition("-")[0] == pollutant:
                start = seconds(f"{row['Date (LST)']} {row['Time (LST)']}")
                values[start + HOUR] = float(row["Value"])
    except KeyError as column:
        raise ValueError(f"{file} has no column {column}") from None
    return in_order(file, values)


def in_order(file: Path, values: Series) -> Series:
    if not values:
        raise ValueError(f"{file} has no values of this pollutant")
    return dict(sorted(values.items()))


def seconds(text: str) -> int:
    """All files keep local standard time, so it can pass for UTC."""
    time = datetime.strptime(text, "%m/%d/%Y %H:%M").replace(tzinfo=UTC)
    return int(time.timestamp())


def generate(seed: int) -> Site:
    chance = random.Random(seed)
    signal = daily_cycle(chance)
    sensors = {}
    for number in range(1, SENSORS + 1):
        gain, offset = chance.uniform(0.6, 1.4), chance.uniform(-10, 10)
        noise = chance.uniform(1, 3)
        sensors[f"sensor-{number}"] = {
            time: round(gain * value + offset + chance.gauss(0, noise), 1)
            for time, value in signal.items()
        }
    reference = {}
    for start in list(signal)[:: HOUR // MINUTE]:
        values = [signal[time] for time in range(start, start + HOUR, MINUTE)]
        mean = sum(values) / len(values)
        reference[start + HOUR] = round(mean + chance.gauss(0, 0.5), 1)
    return Site("Generated data", sensors, reference)


def daily_cycle(chance: random.Random) -> Series:
    """Low at midnight, with a peak of another height each noon, and slow wandering."""
    signal, wander = {}, 0.0
    for day in range(GENERATED_DAYS):
        height = chance.uniform(20, 50)
        for second in range(0, DAY, MINUTE):
            wander = 0.995 * wander + chance.gauss(0, 0.3)
            cycle = height * math.sin(math.pi * second / DAY) ** 2
            signal[GENERATED_START + day * DAY + second] = 12 + cycle + wander
    return signal
