"""Throughput, CPU, input and latency, of one workload on one deployment."""

import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from processes import Deployment, Process, wait_for
from traffic import MATCHES, Feed, Sender, stored_matches
from workloads import CYCLE, HEADER, Workload

SENDERS = 4
# Recorded readings come once a second, from this Unix time on.
EPOCH = 1_700_000_000
LIVE_BATCH = 20
PAGE = 10_000
ID = re.compile(rb'"id":"([^"]+)"')


@dataclass(frozen=True)
class Recording:
    """Prepared bodies, a list for each sender, and the ids of the matches that `run` finds in them."""

    bodies: list[list[bytes]]
    events: int
    ids: list[bytes]


@dataclass(frozen=True)
class Throughput:
    seconds: float
    # By process.
    cpu_seconds: dict[str, float]
    # Readings and bytes, for each worker.
    inputs: list[tuple[int, int]]


def record(
    binary: Path, workload: Workload, features: int, events: int, batch: int
) -> Recording:
    """Its last instant matches for every feature, so the last match shows that all before it was evaluated."""
    sensors = features * len(workload.properties)
    length, in_a_batch = max(2, events // sensors), max(1, batch * SENDERS // sensors)
    bodies = []
    for sender in range(SENDERS):
        share = range(sender, features, SENDERS)
        cycle = workload.cycle(share)
        instants = [cycle[at % CYCLE] for at in range(length - 1)] + [
            workload.instant(share, lambda: workload.closing)
        ]
        rows = [
            str(EPOCH + at).encode().join(instant)
            for at, instant in enumerate(instants)
        ]
        bodies.append(
            [
                b"".join(rows[at : at + in_a_batch])
                for at in range(0, length, in_a_batch)
            ]
        )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "services.json").write_text(workload.services(features))
        Path(folder, "request.loom").write_text(workload.request())
        Path(folder, "events.csv").write_bytes(
            HEADER + b"".join(b"".join(own) for own in bodies)
        )
        options = [
            "--services",
            "services.json",
            "--request",
            "request.loom",
            "--events",
            "events.csv",
        ]
        replay = subprocess.run(
            [binary, "run", *options], cwd=folder, capture_output=True, check=False
        )
    if replay.returncode:
        raise SystemExit(f"`run` has failed: {replay.stderr.decode()}")
    return Recording(bodies, length * sensors, sorted(ID.findall(replay.stdout)))


def throughput(deployment: Deployment, recording: Recording) -> Throughput:
    """The clock runs from the first post until the gateway has the last match."""
    gateway, processes = deployment.gateways[0], deployment.processes()

    def send(bodies: list[bytes]) -> None:
        sender = Sender([gateway])
        for body in bodies:
            sender.send(body)

    with ThreadPoolExecutor(SENDERS) as pool:
        began, before = (
            time.perf_counter(),
            [process.cpu_seconds() for process in processes],
        )
        list(pool.map(send, recording.bodies))
    wait_for(
        "the last match",
        lambda: stored_matches(gateway) >= len(recording.ids),
        pause=0.02,
    )
    seconds = time.perf_counter() - began
    cpu = {
        process.name: process.cpu_seconds() - spent
        for process, spent in zip(processes, before, strict=True)
    }
    if (ids := stored_ids(gateway)) != recording.ids:
        raise SystemExit(
            f"the {len(ids):,} matches are not the {len(recording.ids):,} of `run`"
        )
    return Throughput(
        seconds, cpu, inputs(deployment, recording.events) if deployment.workers else []
    )


def stored_ids(gateway: Process) -> list[bytes]:
    ids: list[bytes] = []
    for after in range(0, stored_matches(gateway), PAGE):
        ids += ID.findall(gateway.call(f"{MATCHES}?after={after}&limit={PAGE}") or b"")
    return sorted(ids)


def inputs(deployment: Deployment, events: int) -> list[tuple[int, int]]:
    """Workers report about once a second, so this waits for reports that cover the run."""

    def reported() -> list[tuple[int, int]] | None:
        nodes = deployment.nodes()
        rows = [nodes[worker.name] for worker in deployment.workers]
        covered = sum(row["readings"] for row in rows) >= events
        return [(row["readings"], row["bytes"]) for row in rows] if covered else None

    return wait_for("the workers' reports", reported)


def latencies(
    deployment: Deployment, workload: Workload, features: int, rate: int, seconds: float
) -> list[float]:
    """From when a batch was due until each of its matches is on the live feed, in seconds, and sorted."""
    workload = replace(workload, draw=workload.lively or workload.draw)
    gateway, width = deployment.gateways[0], LIVE_BATCH // len(workload.properties)
    groups = [
        workload.cycle(range(first, min(features, first + width)))
        for first in range(0, features, width)
    ]
    # The recorded readings are years older. One instant, not measured, empties the windows of them.
    first = round(time.time() * 1_000)
    with Feed(gateway) as feed, ThreadPoolExecutor(SENDERS) as pool:
        Sender([gateway]).send_at(first, workload.cycle(range(features))[-1])
        began = round(time.time() * 1_000) + 500

        def send(own: int) -> None:
            sender = Sender([gateway])
            for number in range(int(seconds * rate / LIVE_BATCH)):
                turn, group = divmod(number, len(groups))
                if group % SENDERS == own:
                    sender.send_at(
                        began + number * LIVE_BATCH * 1_000 // rate,
                        groups[group][turn % CYCLE],
                    )

        list(pool.map(send, range(SENDERS)))
        # When every feature has matched on a closing instant, no slow match is still on its way.
        last = round(time.time() * 1_000) + 200
        Sender([gateway]).send_at(
            last, workload.instant(range(features), lambda: workload.closing)
        )
        wait_for(
            "the last match",
            lambda: (
                sum(round(one.end * 1_000) == last for one in feed.arrivals) == features
            ),
        )
    return sorted(
        one.time - one.end
        for one in feed.arrivals
        if first < round(one.end * 1_000) < last
    )
