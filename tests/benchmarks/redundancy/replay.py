"""Puts readings through `eventloom run`, and reads its matches and outvotes."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from sites import Series

ONE_MEMBER, COMBINED = "Eventloom, one member", "Eventloom, combine median"
CLAUSES = {ONE_MEMBER: "", COMBINED: "combine median"}
REFERENCE_PRICE = 100


@dataclass(frozen=True)
class Outvote:
    sensor: str
    since: float
    decided: float
    ended: float = float("inf")


@dataclass(frozen=True)
class Replay:
    hours: set[int]
    outvotes: list[Outvote]


@dataclass(frozen=True)
class Eventloom:
    program: Path
    reference: Series
    threshold: float

    def replay(
        self, method: str, sensors: dict[str, Series], cheapest: str, calibrate: bool
    ) -> Replay:
        by_price = sorted(sensors, key=lambda name: name != cheapest)
        request = f"detect r: avg(v@site per 1h) > {self.threshold} prefer price 1"
        inputs = {
            "--services": ("services.json", services(by_price, calibrate)),
            "--request": ("request.loom", f"{request} {CLAUSES[method]}"),
            "--events": ("events.csv", events(sensors | {"reference": self.reference})),
        }
        with tempfile.TemporaryDirectory() as scratch:
            report = Path(scratch, "report.json")
            command = [str(self.program), "run", "--report", str(report)]
            for option, (name, text) in inputs.items():
                Path(scratch, name).write_text(text)
                command += [option, str(Path(scratch, name))]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(f"eventloom run failed ({done.returncode}): {done.stderr}")
            notices = json.loads(report.read_text())["notices"]
        matches = map(json.loads, done.stdout.splitlines())
        hours = {round(seconds(match["end"])) for match in matches}
        return Replay(hours, outvotes(notices))


def services(by_price: list[str], calibrate: bool) -> str:
    sensor: dict[str, object]
    reference: dict[str, object]
    sensor = {"period": "1m", "observes": {"v": {"calibrate": calibrate}}}
    reference = {"period": "1h", "observes": ["v"], "reference": True}
    entries = [(name, price, sensor) for price, name in enumerate(by_price, 1)]
    return json.dumps(
        [
            {"id": name, "feature": "site", "qos": {"price": price}, **rest}
            for name, price, rest in [
                *entries,
                ("reference", REFERENCE_PRICE, reference),
            ]
        ]
    )


def events(readings: dict[str, Series]) -> str:
    return "service,time,v\n" + "".join(
        f"{name},{time * 1000},{value}\n"
        for name, series in readings.items()
        for time, value in series.items()
    )


def outvotes(notices: list[dict[str, Any]]) -> list[Outvote]:
    ended: list[Outvote] = []
    standing: dict[str, Outvote] = {}
    for notice in notices:
        kind, detail = notice["type"], notice.get("detail") or ""
        if kind == "fault" and "is outvoted by" in detail:
            since = re.search(r"disagreed with them since (\S+Z)", detail)
            if not since:
                sys.exit(f"an outvote does not say when it began: {detail}")
            outvote = Outvote(
                notice["subject"], seconds(since[1]), seconds(notice["time"])
            )
            standing.setdefault(outvote.sensor, outvote)
        elif kind == "up" and "is no longer outvoted" in detail:
            outvote = standing.pop(notice["subject"])
            ended.append(replace(outvote, ended=seconds(notice["time"])))
    return ended + list(standing.values())


def seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
