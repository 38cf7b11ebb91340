"""Times the planner beside HiGHS on generated instances, and prints a Markdown report."""

import argparse
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from instances import Instance, Kind, generate
from solvers import Result, WrongAnswer, eventloom, highs

# 9,989 services in all, as in the ACEIS paper.
PAPER = Kind("all", signals=10, complex_services=100, unrelated=889)
LARGE = Kind("all", signals=50, complex_services=1000)
KINDS = [PAPER, Kind("any", 14, 150), Kind("seq", 20, 200), LARGE]
GENETIC_SEEDS = 20
# What "unchanged" and "about 50 ms" allow for.
NOISE = 1.25


@dataclass(frozen=True)
class Trial:
    """One instance, solved by each solver. The times of `auto` and `highs` are medians."""

    instance: Instance
    auto: Result
    highs: Result
    genetic: list[Result]

    def gap(self, result: Result) -> float:
        return result.price / self.highs.price - 1

    @property
    def genetic_gap(self) -> float:
        return max(self.gap(result) for result in self.genetic)

    @property
    def genetic_millis(self) -> float:
        return median(result.millis for result in self.genetic)

    @property
    def speedup(self) -> float:
        return self.highs.millis / self.auto.millis


@dataclass(frozen=True)
class Check:
    target: str
    measured: str
    met: bool


def typical(results: list[Result]) -> Result:
    return replace(
        results[0],
        millis=median(result.millis for result in results),
        hierarchy_millis=median(result.hierarchy_millis for result in results),
    )


def run_trial(binary: Path, instance: Instance, repeats: int) -> Trial:
    # In turns, so that a busy moment slows both alike.
    pairs = [(eventloom(binary, instance), highs(instance)) for _ in range(repeats)]
    seeds = range(1, 1 + (GENETIC_SEEDS if instance.kind == PAPER else 3))
    trial = Trial(
        instance,
        auto=typical([ours for ours, _ in pairs]),
        highs=typical([theirs for _, theirs in pairs]),
        genetic=[eventloom(binary, instance, seed) for seed in seeds],
    )
    for result in [trial.auto, *trial.genetic]:
        if trial.gap(result) < 0 or (result.proven and trial.gap(result) > 0):
            raise WrongAnswer(f"{result} contradicts HiGHS's {trial.highs}")
    return trial


def check_searches(trials: list[Trial]) -> list[Check]:
    paper = [trial for trial in trials if trial.instance.kind == PAPER]
    large = [trial for trial in trials if trial.instance.kind == LARGE]
    proven = sum(trial.auto.proven for trial in paper)
    speedup = min(trial.speedup for trial in paper)
    close = min(sum(t.gap(result) <= 0.02 for result in t.genetic) for t in paper)
    genetic_millis = max(trial.genetic_millis for trial in paper)
    gap = max(trial.gap(trial.auto) for trial in large)
    millis = max(trial.auto.millis for trial in large)
    genetic_gap = max(trial.genetic_gap for trial in large)
    return [
        Check(
            "10 signals: the optimum is proven at least 5 times faster than by HiGHS",
            f"{proven} of {len(paper)} proven, {speedup:.1f} times faster",
            proven == len(paper) and speedup >= 5,
        ),
        Check(
            "10 signals: the genetic search is within 2% for 19 of 20 seeds, in about 50 ms",
            f"{close} of {GENETIC_SEEDS} seeds, {genetic_millis:.0f} ms",
            close >= 19 and genetic_millis <= 50 * NOISE,
        ),
        Check(
            "50 signals, 1,000 complex services: within 2% in under a second",
            f"{gap:.2%} above the optimum, {millis:.1f} ms",
            gap <= 0.02 and millis < 1000,
        ),
        Check(
            "50 signals, 1,000 complex services: the genetic search is within 4%",
            f"{genetic_gap:.2%} above the optimum",
            genetic_gap <= 0.04,
        ),
    ]


def compare(binary: Path, kinds: list[Kind], folder: Path, runs: int) -> list[Result]:
    instances = [generate(kind, 1, folder / str(n)) for n, kind in enumerate(kinds)]
    rounds = [[eventloom(binary, each) for each in instances] for _ in range(runs)]
    return [typical(list(results)) for results in zip(*rounds, strict=True)]


def check_growth(binary: Path, folder: Path, repeats: int) -> list[Check]:
    crowded = replace(PAPER, unrelated=10 * PAPER.unrelated)
    few, many = compare(binary, [PAPER, crowded], folder / "unrelated", 3 * repeats)
    deep = replace(LARGE, complex_services=10 * LARGE.complex_services)
    small, big = compare(binary, [LARGE, deep], folder / "hierarchy", repeats)
    slowdown = many.millis / few.millis
    growth = big.hierarchy_millis / small.hierarchy_millis
    return [
        Check(
            f"Ten times as many unrelated services leave the search time unchanged (at most {NOISE} times)",
            f"{few.millis:.2f} ms and {many.millis:.2f} ms: {slowdown:.2f} times",
            slowdown <= NOISE and few.price == many.price,
        ),
        Check(
            "The hierarchy of 10,000 complex services takes at most 20 times as long as that of 1,000",
            f"{small.hierarchy_millis:.1f} ms and {big.hierarchy_millis:.1f} ms: {growth:.1f} times",
            growth <= 20,
        ),
    ]


def print_table(rows: list[dict[str, str]]) -> None:
    for cells in [list(rows[0]), ["---"] * len(rows[0]), *(r.values() for r in rows)]:
        print(f"| {' | '.join(cells)} |")
    print()


def describe(trial: Trial) -> dict[str, str]:
    kind = trial.instance.kind
    return {
        "Request": f"`{kind.operator}` of {kind.signals}",
        "Services": f"{trial.instance.catalog_size:,}",
        "Optimum": str(trial.highs.price),
        "auto": "proven" if trial.auto.proven else f"+{trial.gap(trial.auto):.2%}",
        "auto, ms": f"{trial.auto.millis:.2f}",
        "HiGHS, ms": f"{trial.highs.millis:.1f}",
        "Times faster": f"{trial.speedup:.1f}",
        "genetic, worst gap": f"{trial.genetic_gap:.2%}",
        "genetic, ms": f"{trial.genetic_millis:.0f}",
    }


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="eventloom")
    parser.add_argument("--instances", type=positive, default=3, help="of each kind")
    parser.add_argument("--repeats", type=positive, default=5, help="of each timing")
    args = parser.parse_args()
    if not args.binary.is_file():
        parser.error(f"{args.binary} is missing: run `cargo build --release`")

    with tempfile.TemporaryDirectory() as scratch:
        instances = [
            generate(kind, seed, Path(scratch, f"{number}-{seed}"))
            for number, kind in enumerate(KINDS)
            for seed in range(1, args.instances + 1)
        ]
        try:
            trials = [run_trial(args.binary, each, args.repeats) for each in instances]
            checks = check_searches(trials)
            checks += check_growth(args.binary, Path(scratch), args.repeats)
        except WrongAnswer as error:
            print(f"error: {error}", file=sys.stderr)
            return 1

    print("Generated instances. Times are medians; HiGHS's is for the solve alone.\n")
    print_table([describe(trial) for trial in trials])
    print("Each search target is judged on its worst instance.\n")
    met = {True: "yes", False: "**no**"}
    print_table(
        [
            {"Target": c.target, "Measured": c.measured, "Met": met[c.met]}
            for c in checks
        ]
    )
    return 0 if all(check.met for check in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
