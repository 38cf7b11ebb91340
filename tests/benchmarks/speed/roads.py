"""A week of road traffic in the layout of Open Data Aarhus: read from a folder, or generated."""

import random
from datetime import datetime, timedelta
from typing import Any

from trial import Setting

HEADER = "status,avgMeasuredTime,avgSpeed,extID,medianMeasuredTime,TIMESTAMP,vehicleCount,_id,REPORT_ID\n"
TIME = 5
ROADS, INSTANTS = 449, 7 * 24 * 12
SLOWDOWN = """detect slowdown for each $road in RoadSegment:
  seq(speed@$road > 50, speed@$road < 20) within 30m"""


def week(setting: Setting) -> list[list[str]]:
    """Its rows, road after road."""
    if setting.aarhus:
        files = sorted(setting.aarhus.glob("*.csv"))
        return [row.split(",") for one in files for row in one.read_text().split()[1:]]
    chance, start, rows = random.Random(1), datetime(2014, 8, 18), []
    times = [(start + timedelta(minutes=5 * n)).isoformat() for n in range(INSTANTS)]
    for road in range(ROADS):
        usual = chance.uniform(25, 110)
        for number, time in enumerate(times):
            speed = max(1, round(chance.gauss(usual, usual / 4)))
            seconds, cars = 3_600 // speed, chance.randrange(20)
            cells = [seconds, speed, road, seconds, time, cars, number, 150_000 + road]
            rows.append(["OK", *map(str, cells)])
    return rows


def as_csv(rows: list[list[str]], weeks_later: int = 0) -> str:
    def later(time: str) -> str:
        return (datetime.fromisoformat(time) + timedelta(weeks=weeks_later)).isoformat()

    times = {time: later(time) for time in {row[TIME] for row in rows}}
    moved = ([*row[:TIME], times[row[TIME]], *row[TIME + 1 :]] for row in rows)
    return "".join(",".join(row) + "\n" for row in moved)


def services(rows: list[list[str]]) -> list[dict[str, Any]]:
    observes = {"speed": "avgSpeed", "vehicles": "vehicleCount"}
    return [
        {"id": road, "feature": road, "class": "RoadSegment", "observes": observes}
        for road in sorted({row[-1] for row in rows})
    ]
