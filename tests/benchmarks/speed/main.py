"""Times each way in and out of Eventloom beside its baseline, on a small and a large input.

It needs Linux and Mosquitto. It prints a Markdown table, fails if a result is wrong, and exits with 0 if a target is missed.
"""

import argparse
import tempfile
from pathlib import Path

import delivery
import fleet
import history
import ingest
import mqtt
import replay
from trial import Setting

WORK = {
    "replay": replay.measure,
    "batches": ingest.batches,
    "calls": ingest.calls,
    "mqtt": mqtt.measure,
    "webhook": delivery.measure,
    "registry": fleet.registry,
    "restart": fleet.restart,
    "largest": fleet.largest,
    "history": history.measure,
    "feeds": history.feeds,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build of eventloom")
    parser.add_argument(
        "--aarhus",
        type=Path,
        help="a folder with a week of road traffic files; without it, a week is generated",
    )
    parser.add_argument("--only", choices=WORK, nargs="+", default=list(WORK))
    parser.add_argument("--size", choices=["small", "large"])
    arguments = parser.parse_args()
    print("| Work | Eventloom | Baseline | Target | Met |\n|---|---|---|---|---|")
    for name in arguments.only:
        for size in [arguments.size] if arguments.size else ["small", "large"]:
            with tempfile.TemporaryDirectory() as scratch:
                program, is_large = arguments.program.resolve(), size == "large"
                setting = Setting(program, Path(scratch), is_large, arguments.aarhus)
                for row in WORK[name](setting):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
