"""Runs Eventloom and HiGHS on an instance, and checks the plans of both."""

import json
import math
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from instances import Instance
from scipy import optimize


class WrongAnswer(Exception):
    """A solver failed, or gave a plan that is not valid."""


@dataclass(frozen=True)
class Result:
    price: int
    proven: bool
    millis: float
    hierarchy_millis: float = 0.0


def eventloom(binary: Path, instance: Instance, seed: int | None = None) -> Result:
    """The default search or, with a seed, the genetic one. Each run is a new process."""
    command = [str(binary), "compose", "--json"]
    command += ["--services", str(instance.folder / "services.jsonl")]
    command += ["--request", str(instance.folder / "request.loom")]
    if seed is not None:
        command += ["--search", "genetic", "--seed", str(seed)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise WrongAnswer(f"compose exited with {done.returncode}: {done.stderr}")
    plan = json.loads(done.stdout)
    return Result(
        price=_checked_price(instance, plan["members"]),
        proven=plan["optimal"],
        millis=plan["micros"] / 1000,
        hierarchy_millis=plan["hierarchy_micros"] / 1000,
    )


def highs(instance: Instance) -> Result:
    """Only the solve is timed, on just the usable services within the latency and security bounds."""
    kind = instance.kind
    services = {n: s for n, s in instance.usable.items() if s.qos.is_allowed}
    covers = [
        [int(signal in service.signals) for service in services.values()]
        for signal in range(kind.signals)
    ]
    # Scaled, so that HiGHS's absolute tolerance lets no plan slip past the bound.
    losses = [-1000 * math.log(service.qos.accuracy) for service in services.values()]
    constraints = [
        optimize.LinearConstraint(covers, 1, 1 if kind.operator == "seq" else math.inf),
        optimize.LinearConstraint([losses], ub=-1000 * math.log(kind.min_accuracy)),
    ]
    prices = [service.qos.price for service in services.values()]
    start = time.perf_counter()
    solved = optimize.milp(
        prices,
        constraints=constraints,
        integrality=1,
        bounds=optimize.Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    millis = (time.perf_counter() - start) * 1000
    if not solved.success:
        raise WrongAnswer(f"HiGHS: {solved.message}")
    members = [name for name, x in zip(services, solved.x, strict=True) if x > 0.5]
    return Result(_checked_price(instance, members), True, millis)


def _checked_price(instance: Instance, names: list[str]) -> int:
    if not set(names) <= instance.usable.keys():
        raise WrongAnswer(f"some of {names} would change the matches")
    kind, members = instance.kind, [instance.usable[name] for name in names]
    uses = Counter(signal for member in members for signal in member.signals)
    if len(uses) < kind.signals or (kind.operator == "seq" and max(uses.values()) > 1):
        raise WrongAnswer(f"{names} do not cover the request")
    accuracy = math.prod(member.qos.accuracy for member in members)
    allowed = all(member.qos.is_allowed for member in members)
    if not allowed or accuracy < kind.min_accuracy * (1 - 1e-12):
        raise WrongAnswer(f"{names} break a bound")
    return sum(member.qos.price for member in members)
