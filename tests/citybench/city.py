"""The raw Aarhus files, read without Eventloom."""

import csv
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

Row = dict[str, str]
Place = tuple[float, float]
EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Observation:
    service: str
    property: str
    time: int
    value: float | Place


@dataclass(frozen=True)
class Event:
    iri: str
    title: str
    place: Place


def millis(text: str) -> int:
    time = datetime.fromisoformat(text).replace(tzinfo=UTC)
    return (time - EPOCH) // timedelta(milliseconds=1)


def table(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def traffic(row: Row, length: float) -> dict[str, float | Place]:
    speed, count = float(row["avgSpeed"]), float(row["vehicleCount"])
    values: dict[str, float | Place] = {
        "AvgSpeed": speed,
        "VehicleCount": count,
        "MeasureTime": float(row["avgMeasuredTime"]),
        "CongestionLevel": count / length,
    }
    if speed:
        values["EstimatedTime"] = length / speed
    return values


def weather(row: Row) -> dict[str, float | Place]:
    fields = {"Humidity": "hum", "Temperature": "tempm", "WindSpeed": "wspdm"}
    return {name: float(row[field]) for name, field in fields.items() if row[field]}


def pollution(row: Row) -> dict[str, float | Place]:
    return {"API": max(float(cell) for cell in list(row.values())[:5])}


def parking(row: Row) -> dict[str, float | Place]:
    return {"ParkingVacancy": float(row["totalspaces"]) - float(row["vehiclecount"])}


def position(row: Row) -> dict[str, float | Place]:
    latitude, longitude = row["Location"].split(",")
    return {"Location": (float(latitude), float(longitude))}


def observations(
    rows: Iterable[Row],
    service: Callable[[Row], str],
    time_field: str,
    values: Callable[[Row], dict[str, float | Place]],
) -> list[Observation]:
    """A row that repeats another's service, time and values counts once."""
    readings = dict.fromkeys(
        (service(row), millis(row[time_field]), tuple(values(row).items()))
        for row in rows
    )
    return [
        Observation(name, key, time, value)
        for name, time, pairs in readings
        for key, value in pairs
    ]


def events(path: Path) -> list[Event]:
    """These files give each subject one paragraph, so they need no Turtle parser."""
    paragraphs = re.findall(
        r"^<(\S+)>\n(.*?) \.$", path.read_text(), re.MULTILINE | re.DOTALL
    )
    places, found = {}, []
    for iri, text in paragraphs:
        if place := re.search(r"hasLatitude (\S+) ;\s+ct:hasLongitude (\S+)", text):
            places[iri] = (float(place[1]), float(place[2]))
    for iri, text in paragraphs:
        if event := re.search(r'sao:value (".*") ;\s+\S+Interest\s+<(\S+)>', text):
            found.append(
                Event(iri, json.loads(event[1], strict=False), places[event[2]])
            )
    return found
