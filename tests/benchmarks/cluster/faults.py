"""How long each fault holds up matches. Every reading matches, so every pause shows on the live feed."""

import signal
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from processes import Deployment, Process, wait_for
from traffic import Feed, Sender
from workloads import AVERAGE, CYCLE

PERIOD_MS = 100
# Of steady load, before a fault and after its end.
CALM_SECONDS = 2


class Relay:
    """While it is shut, neither end is told, and what they send is held up."""

    def __init__(self, target: int) -> None:
        self.target, self.open = target, threading.Event()
        self.open.set()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                ends = (
                    self.listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self.target)),
                )
                for pair in ends, ends[::-1]:
                    threading.Thread(target=self.carry, args=pair, daemon=True).start()

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                self.open.wait()
                sink.sendall(chunk)
        self.open.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


@dataclass(frozen=True)
class Scene:
    """Two gateways and two workers under load."""

    deployment: Deployment
    features: int
    steward: Process
    relay: Relay
    feed: Feed

    def await_matches(self) -> None:
        """Until every instance has matched on a reading that is yet to be sent."""
        now, seen = time.time(), len(self.feed.arrivals)
        wait_for(
            "matches to resume",
            lambda: (
                len({one.key for one in self.feed.arrivals[seen:] if one.end > now})
                == self.features
            ),
            pause=0.2,
        )


def kill_worker(scene: Scene) -> None:
    scene.deployment.workers[0].kill()


def kill_gateway(scene: Scene) -> None:
    scene.steward.kill()


def kill_leader(scene: Scene) -> None:
    wait_for("the journal's leader", scene.deployment.journal_leader).kill()


def freeze_worker(scene: Scene) -> None:
    worker = scene.deployment.workers[0].process
    worker.send_signal(signal.SIGSTOP)
    scene.await_matches()
    worker.send_signal(signal.SIGCONT)


def add_and_remove_worker(scene: Scene) -> None:
    scene.deployment.start_worker()
    scene.deployment.settle(scene.features)
    scene.await_matches()
    leaving = scene.deployment.workers[0].process
    leaving.terminate()
    leaving.wait()


def cut_worker_off(scene: Scene) -> None:
    scene.relay.open.clear()
    scene.await_matches()
    scene.relay.open.set()


FAULTS: dict[str, Callable[[Scene], None]] = {
    "Kill a worker": kill_worker,
    "Kill the steward, to which the sender posts": kill_gateway,
    "Kill the journal's leader": kill_leader,
    "Freeze a worker until it is replaced, and resume it": freeze_worker,
    "Add a worker, and remove another": add_and_remove_worker,
    "Cut a worker off until it is replaced, and mend the line": cut_worker_off,
}


def suffer(
    binary: Path, fault: Callable[[Scene], None], features: int
) -> tuple[float, float, int]:
    """The longest silence of any instance, the longest delay of any match, and the number of matches."""
    cycle, stop = AVERAGE.cycle(range(features)), threading.Event()

    def send(sender: Sender) -> int:
        began, sent = round(time.time() * 1_000), 0
        while not stop.is_set():
            sender.send_at(began + sent * PERIOD_MS, cycle[sent % CYCLE])
            sent += 1
        return sent * features

    with Deployment(binary) as deployment, ThreadPoolExecutor(1) as pool:
        deployment.start_brokers()
        relay = Relay(deployment.broker_ports[0])
        deployment.start_gateway()
        deployment.start_gateway()
        # Only there, since a worker with one address could not outlive its broker.
        deployment.start_worker([relay.port] if fault is cut_worker_off else None)
        deployment.start_worker()
        deployment.register(AVERAGE.services(features), AVERAGE.request(), features)
        nodes = deployment.nodes()
        other, steward = sorted(
            deployment.gateways, key=lambda gateway: nodes[gateway.name]["steward"]
        )
        with Feed(other) as feed:
            scene, sending = (
                Scene(deployment, features, steward, relay, feed),
                pool.submit(send, Sender([steward, other])),
            )
            try:
                scene.await_matches()
                time.sleep(CALM_SECONDS)
                fault(scene)
                scene.await_matches()
                time.sleep(CALM_SECONDS)
                deployment.settle(features)
                scene.await_matches()
            finally:
                stop.set()
            readings = sending.result()
            wait_for("a match for each reading", lambda: len(feed.arrivals) >= readings)
    if (
        not len({(one.key, one.end) for one in feed.arrivals})
        == len(feed.arrivals)
        == readings
    ):
        raise SystemExit("a match was doubled")
    times = defaultdict(list)
    for one in feed.arrivals:
        times[one.key].append(one.time)
    silence = max(
        later - earlier for own in times.values() for earlier, later in pairwise(own)
    )
    return silence, max(one.time - one.end for one in feed.arrivals), readings
