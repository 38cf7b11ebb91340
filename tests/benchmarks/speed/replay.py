"""`eventloom run` on weeks of road traffic in one CSV file, beside the same search in Polars and in DuckDB."""

import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import roads
from server import lines
from trial import Row, Setting, need

ROUNDS = 5
MOST_MEGABYTES = 300
PEER = Path(__file__).with_name("peers.py")


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    matches: int


def run(command: list[str | Path], scratch: Path) -> Run:
    output = scratch / "matches"
    with output.open("w") as file:
        # A child of this process would have its memory counted as its own.
        wrapper = [sys.executable, PEER, "peak", scratch / "peak", *command]
        subprocess.run(wrapper, stdout=file, stderr=subprocess.DEVNULL, check=True)
    seconds, kilobytes = (scratch / "peak").read_text().split()
    return Run(float(seconds), int(kilobytes) / 1_000, output.read_text().count("\n"))


def measure(setting: Setting) -> Iterator[Row]:
    rows, weeks, scratch = roads.week(setting), setting.size(1, 10), setting.scratch
    events, services, request = (scratch / name for name in ["e.csv", "s.json", "r"])
    services.write_bytes(lines(roads.services(rows)))
    request.write_text(roads.SLOWDOWN)
    ours: list[str | Path] = [setting.program, "run", "--services", services]
    ours += ["--request", request, "--service-id", "{REPORT_ID}", "--events", events]
    in_time = sorted(rows, key=lambda row: row[roads.TIME])
    for order, ordered in [("by road", rows), ("by time", in_time)]:
        with events.open("w") as file:
            file.write(roads.HEADER)
            file.writelines(roads.as_csv(ordered, week) for week in range(weeks))
            file.flush()
            os.fsync(file.fileno())
        commands = [ours]
        for peer in ["polars", "duckdb"]:
            commands.append([sys.executable, PEER, peer, events])
        rounds = [
            [run(command, scratch) for command in commands] for _ in range(ROUNDS)
        ]
        counts = [one.matches for one in rounds[0]]
        need(len(set(counts)) == 1, f"the numbers of matches differ: {counts}")
        own, polars, duckdb = (
            statistics.median(one.seconds for one in runs) for runs in zip(*rounds)
        )
        memory = max(runs[0].megabytes for runs in rounds)
        yield Row(
            f"`run` on {len(rows) * weeks:,} rows, ordered {order}",
            f"{own:.2f} s, {memory:.0f} MB",
            f"Polars {polars:.2f} s, {rounds[0][1].megabytes:.0f} MB; DuckDB {duckdb:.2f} s",
            f"No slower than Polars, under {MOST_MEGABYTES} MB",
            own <= polars and memory < MOST_MEGABYTES,
        )
