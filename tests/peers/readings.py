"""The readings that every engine gets: sorted by time, and one for each road and instant."""

import csv
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

COLUMNS = ("TIMESTAMP", "REPORT_ID", "avgSpeed")
# For a file that starts with its first row.
USUAL_HEADER = "status,avgMeasuredTime,avgSpeed,extID,medianMeasuredTime,TIMESTAMP,vehicleCount,_id,REPORT_ID"


class Reading(NamedTuple):
    time: int
    road: int
    speed: int


def rows(file: Path) -> Iterator[Reading]:
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        header = None
        if lines.readline().startswith("OK,"):
            header = USUAL_HEADER.split(",")
        lines.seek(0)
        reader = csv.DictReader(lines, header, restval="")
        if not set(COLUMNS) <= set(reader.fieldnames or ()):
            print(f"skipping {file}: it holds no traffic readings", file=sys.stderr)
            return
        for row in reader:
            stamp, road, speed = (row[column] for column in COLUMNS)
            try:
                time = datetime.fromisoformat(stamp)
                time = time.replace(tzinfo=time.tzinfo or UTC)
                yield Reading(round(time.timestamp() * 1000), int(road), int(speed))
            except ValueError as error:
                sys.exit(
                    f"{file}, line {reader.line_num}: {error}; mend or remove the row"
                )


def from_aarhus(folder: Path) -> list[Reading]:
    """Of the rows for one road and instant, the first is kept."""
    first: dict[tuple[int, int], Reading] = {}
    for file in sorted(folder.glob("*.csv")):
        for reading in rows(file):
            first.setdefault((reading.time, reading.road), reading)
    if not first:
        sys.exit(f"{folder} has no CSV file with rows of {', '.join(COLUMNS)}")
    return sorted(first.values())


def generated() -> list[Reading]:
    """A week of 449 roads that report every five minutes, with gaps and jams."""
    generator = random.Random(1)
    readings = []
    for road in range(1, 450):
        usual, jammed = generator.uniform(25, 95), False
        for step in range(7 * 288):
            jammed = generator.random() < (0.7 if jammed else 0.01)
            speed = generator.gauss(15 if jammed else usual, 8)
            if generator.random() < 0.97:
                time = 1_408_320_000_000 + step * 300_000
                readings.append(Reading(time, road, max(0, round(speed))))
    return sorted(readings)


def write(readings: list[Reading], file: Path) -> None:
    with file.open("w", encoding="ascii") as out:
        out.writelines(f"{road},{time},{speed}\n" for time, road, speed in readings)
