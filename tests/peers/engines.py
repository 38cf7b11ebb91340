"""Installs, builds and runs the engines. Each prints its result as a line of JSON."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).resolve().parent
ROOT = SOURCES.parent.parent
FOLDER = ROOT / "target" / "peers"
READINGS = FOLDER / "readings.csv"

NAMES = {
    "engine": "Our engine",
    "node": "Our whole node",
    "flink": "Flink 2.3.0",
    "siddhi": "Siddhi 5.1.7",
}

# The serial collector takes the least CPU, and a fixed heap is never resized.
JAVA = ["java", "-XX:+UseSerialGC", "-Xms3g", "-Xmx3g", "-XX:+AlwaysPreTouch"]


class Peer(NamedTuple):
    package: str
    jars: str
    main: str

    @property
    def folder(self) -> Path:
        return FOLDER / self.package.replace("==", "-")

    @property
    def class_path(self) -> str:
        return f"{self.folder / 'classes'}{os.pathsep}{self.folder / self.jars / '*'}"


PEERS = {
    "flink": Peer("apache-flink-libraries==2.3.0", "pyflink/lib", "FlinkPeer"),
    "siddhi": Peer("pysiddhi==5.1.0", "__PySiddhiProxy/target/lib", "SiddhiPeer"),
}


class Result(NamedTuple):
    events: int
    matches: int
    cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.events / self.cpu_seconds


def output_of(*command: str | Path) -> str:
    done = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}failed: {' '.join(map(str, command))}")
    return done.stdout


def bench(*arguments: str | Path) -> str:
    cargo = os.environ.get("CARGO", "cargo")
    target = ["-p", "eventloom-runtime", "--bench", "throughput"]
    return output_of(cargo, "bench", "-q", *target, *arguments)


def prepare(engine: str) -> None:
    print(f"preparing {NAMES[engine]}", file=sys.stderr)
    if engine not in PEERS:
        bench("--no-run")
        return
    install(PEERS[engine], PEERS[engine].main, "Bench")


def install(peer: Peer, *programs: str) -> None:
    # Written last, so that an interrupted installation is done again.
    installed = peer.folder / "installed"
    if not installed.exists():
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--upgrade"]
        output_of(*pip, "--target", peer.folder, peer.package)
        installed.touch()
    sources = [SOURCES / f"{name}.java" for name in programs]
    classes = peer.folder / "classes"
    output_of("javac", "-proc:none", "-cp", peer.class_path, "-d", classes, *sources)


def measure(engine: str, workload: str) -> Result:
    print(f"measuring {NAMES[engine]}: {workload}", file=sys.stderr)
    if peer := PEERS.get(engine):
        command = [*JAVA, "-cp", peer.class_path, peer.main, workload]
        output = output_of(*command, READINGS, FOLDER / "conjunction.csv")
    else:
        output = bench("--", READINGS, FOLDER / f"{workload}.loom", engine)
    lines = [line for line in output.splitlines() if line.startswith("{")]
    if not lines:
        sys.exit(f"{output}{NAMES[engine]} printed no result")
    fields = json.loads(lines[-1])
    result = Result(fields["events"], fields["matches"], fields["cpu_seconds"])
    if result.cpu_seconds <= 0:
        sys.exit(
            f"{NAMES[engine]} finished too soon to be timed: give it more readings"
        )
    return result
