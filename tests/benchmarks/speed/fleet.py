"""Many sensors, each with an instance of one request: memory, edits, SPARQL and restarts."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial

import sensors
from server import Server
from trial import START, Row, Setting, need

REPEATS = 100


def send_rounds(server: Server, fleet: int, rounds: range) -> None:
    for number in rounds:
        sent = sensors.readings(fleet, fleet, START + number)
        for first in range(0, fleet, 20_000):
            server.send(
                "\n".join(map(sensors.flat, sent[first : first + 20_000])).encode()
            )


def describe(server: Server, sensor: int) -> None:
    query = f'SELECT * {{ ?s el:id "s{sensor}"; ?p ?o }}'.encode()
    reply = json.loads(
        server.call("POST", "/sparql", query, "application/sparql-query")
    )
    need(reply["results"]["bindings"], f"SPARQL does not find s{sensor}")


def registry(setting: Setting) -> Iterator[Row]:
    fleet = setting.size(20_000, 100_000)
    with Server(setting) as server:
        empty = server.memory()
        sensors.set_up(server, fleet)
        send_rounds(server, fleet, range(3))
        each = (server.memory() - empty) / fleet / 1_000
        yield Row(
            f"A sensor with one instance, among {fleet:,}",
            f"{each:.1f} KB",
            "",
            "6 KB",
            each <= 6,
        )

        def edit(sensor: int) -> None:
            edited = sensors.services(sensor + 1)[sensor] | {"qos": {"price": 2}}
            server.api("PUT", f"services/s{sensor}", edited)

        acts: list[tuple[str, Callable[[int], None], int]] = [
            ("Editing one sensor", edit, 20),
            ("SPARQL for one sensor's triples", partial(describe, server), 2),
        ]
        for work, act, target in acts:
            costs = sorted(server.cost(partial(act, n)) for n in range(REPEATS))
            cost = 1_000 * costs[REPEATS // 2]
            yield Row(
                f"{work} among {fleet:,}",
                f"{cost:.1f} CPU-ms",
                "",
                f"{target} CPU-ms",
                cost <= target,
            )


def time_restart(server: Server) -> float:
    """Until it has taken a reading."""
    server.kill()
    began = time.perf_counter()
    server.start()
    server.send(sensors.flat(("s0", START, time.time() % 1)).encode())
    return time.perf_counter() - began


def restart(setting: Setting) -> Iterator[Row]:
    fleet, sent = setting.size(10_000, 100_000), 0
    with Server(setting) as server:
        sensors.set_up(server, fleet)
        for readings in [1_000_000, 10_000_000]:
            send_rounds(server, fleet, range(sent // fleet, readings // fleet))
            sent, matches = readings, server.matches()
            seconds = time_restart(server)
            need(server.matches() == matches, "the restart has changed the matches")
            work = f"A restart after `kill -9`, {fleet:,} sensors and {readings:,} readings"
            yield Row(work, f"{seconds:.1f} s", "", "2 s", seconds <= 2)


def largest(setting: Setting) -> Iterator[Row]:
    fleet = setting.size(200_000, 1_000_000)
    with Server(setting) as server:
        began = time.perf_counter()
        sensors.set_up(server, fleet)
        seconds = time.perf_counter() - began
        send_rounds(server, fleet, range(2))
        describe(server, fleet - 1)
        sent = (
            one for n in range(2) for one in sensors.readings(fleet, fleet, START + n)
        )
        need(server.matches() == sensors.count_matches(list(sent)), "wrong matches")
        peak = server.memory("VmHWM") / 1e9
    ours = f"{peak:.1f} GB, set up in {seconds:.0f} s"
    target = 8 * fleet / 1_000_000
    yield Row(
        f"{fleet:,} sensors with a `for each`",
        ours,
        "",
        f"{target:g} GB",
        peak <= target,
    )
