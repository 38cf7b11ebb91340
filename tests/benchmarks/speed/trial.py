"""What every measurement is given, and what it gives."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

START = 1_767_225_600


@dataclass(frozen=True)
class Setting:
    program: Path
    scratch: Path
    is_large: bool
    aarhus: Path | None

    def size(self, small: int, large: int) -> int:
        return large if self.is_large else small


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    baseline: str
    target: str
    is_met: bool

    def __str__(self) -> str:
        verdict = "yes" if self.is_met else "**no**"
        cells = [self.work, self.ours, self.baseline, self.target, verdict]
        return f"| {' | '.join(cells)} |"


def rate(count: float, seconds: float) -> str:
    each = count / seconds
    return f"{each / 1e6:.2f}M" if each >= 1e6 else f"{each / 1e3:.1f}k"


def need(holds: object, complaint: str) -> None:
    if not holds:
        raise SystemExit(complaint)


def wait_until(holds: Callable[[], object], what: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        need(time.monotonic() < deadline, f"still waiting for {what}")
        time.sleep(0.05)
