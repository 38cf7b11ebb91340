"""Prints the trials as Markdown tables, and judges the targets."""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from baselines import PLAIN_MEDIAN
from faults import DELAY, FAULTS, NONE, Fault
from replay import CLAUSES
from scores import Score, outvoted_share, pool, time_to_outvote
from sites import DAY, HOUR, MINUTE, REFERENCE_DAYS
from trials import Experiment, Trial

MOST_F1_CHANGE = 0.05
MOST_WRONG_SHARE = 0.5
MOST_OUTVOTED = 0.01


def print_table(title: str, columns: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n## {title}\n")
    for cells in [columns, ["---"] * len(columns), *rows]:
        print("|", " | ".join(cells), "|")


def delay_text(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    if seconds < 0:
        return "already"
    return (
        f"{seconds / MINUTE:.0f} min"
        if seconds < 2 * HOUR
        else f"{seconds / HOUR:.1f} h"
    )


@dataclass(frozen=True)
class Report:
    experiment: Experiment
    trials: dict[Fault, list[Trial]]
    uncalibrated: list[Trial]

    def print(self) -> None:
        self.print_setting()
        print_table(
            "Faults (SD is the standard deviation of the sensor's own readings)",
            ["Fault", "What the sensor does"],
            ([fault.name, fault.description] for fault in self.trials),
        )
        print_table(
            "Hours above the threshold",
            ["Fault", "Method", "Precision", "Recall", "F1", "False", "Missed"]
            + ["Wrong hours", "Worst case: F1, wrong hours"],
            self.score_rows(),
        )
        sensors = list(self.experiment.site.sensors)
        print_table(
            "Share of the time for which healthy sensors are outvoted",
            ["Fault", "Method", "Beside the reference", "After it left"]
            + [f"After: {sensor}" for sensor in sensors],
            self.healthy_rows(),
        )
        print_table(
            "Time from the fault's start to the sensor's outvote (and share of the rest spent outvoted)",
            ["Fault", "Method", *sensors],
            self.delay_rows(),
        )
        print_table(
            "Targets (a figure in bold misses)",
            ["Target", "Method", "Result", "Measured"],
            self.target_rows(),
        )

    def print_setting(self) -> None:
        experiment, site = self.experiment, self.experiment.site
        print(f"# {site.label}, seed {experiment.seed}\n")
        print(
            f"The reference leaves after {REFERENCE_DAYS} days, and a fault starts {DELAY // DAY} days later.\n"
            f"Of the {len(site.withheld_reference)} hours scored, {len(experiment.true_hours)} are above "
            f"{experiment.eventloom.threshold:g}.\n"
            "Each sensor in turn is the cheapest and has the fault, and the three cases' counts are added up."
        )

    def pooled(self, fault: Fault, method: str) -> Score:
        return pool([trial.scores[method] for trial in self.trials[fault]])

    def score_rows(self) -> Iterator[list[str]]:
        for fault, trials in self.trials.items():
            for method in trials[0].scores:
                total = self.pooled(fault, method)
                worst = min(trials, key=lambda trial: trial.scores[method].f1)
                case = worst.scores[method]
                shares = (total.precision, total.recall, total.f1)
                yield [
                    fault.name,
                    method,
                    *("-" if share is None else f"{share:.3f}" for share in shares),
                    *map(str, (total.false, total.missed, total.wrong)),
                    f"{case.f1:.3f}, {case.wrong} ({worst.sensor})",
                ]

    def healthy_shares(
        self, fault: Fault, trials: list[Trial], method: str, start: int, end: int
    ) -> dict[str, float]:
        """Each sensor's mean over the trials in which it has no fault."""
        return {
            sensor: statistics.fmean(
                outvoted_share(trial.outvotes[method], sensor, start, end)
                for trial in trials
                if fault is NONE or trial.sensor != sensor
            )
            for sensor in self.experiment.site.sensors
        }

    def healthy_rows(self) -> Iterator[list[str]]:
        site = self.experiment.site
        week, rest = (
            (site.start, site.reference_leaves),
            (site.reference_leaves, site.end),
        )
        runs = [(fault.name, fault, trials) for fault, trials in self.trials.items()]
        for name, fault, trials in [
            *runs,
            ("none, uncalibrated", NONE, self.uncalibrated),
        ]:
            for method in CLAUSES:
                beside = self.healthy_shares(fault, trials, method, *week).values()
                after = self.healthy_shares(fault, trials, method, *rest).values()
                shares = [statistics.fmean(beside), statistics.fmean(after), *after]
                yield [name, method, *(f"{share:.2%}" for share in shares)]

    def delay_rows(self) -> Iterator[list[str]]:
        """The rows without a fault show which outvotes would have come anyway."""
        onset, end = self.experiment.onset, self.experiment.site.end
        for fault, trials in self.trials.items():
            for method in CLAUSES:
                cells = [fault.name, method]
                for trial in trials:
                    delay = time_to_outvote(trial.outvotes[method], trial.sensor, onset)
                    share = outvoted_share(
                        trial.outvotes[method], trial.sensor, onset, end
                    )
                    cells.append(f"{delay_text(delay)} ({share:.0%})")
                yield cells

    def target_rows(self) -> Iterator[list[str]]:
        targets = {
            f"(a) F1 within {MOST_F1_CHANGE} of the fault-free run's": self.f1_checks,
            f"(b) At most {MOST_WRONG_SHARE:.0%} of the plain median's wrong hours": self.wrong_checks,
            f"(c) Healthy sensors outvoted under {MOST_OUTVOTED:.0%} of the time after the reference left": self.outvote_checks,
        }
        for target, checks_of in targets.items():
            for method in CLAUSES:
                checks = list(checks_of(method))
                result = "met" if all(is_met for _, is_met in checks) else "missed"
                figures = (text if is_met else f"**{text}**" for text, is_met in checks)
                yield [target, method, result, ", ".join(figures)]

    def f1_checks(self, method: str) -> Iterator[tuple[str, bool]]:
        for fault in FAULTS:
            change = self.pooled(fault, method).f1 - self.pooled(NONE, method).f1
            yield f"{fault.name} {change:+.3f}", abs(change) <= MOST_F1_CHANGE

    def wrong_checks(self, method: str) -> Iterator[tuple[str, bool]]:
        for fault in FAULTS:
            ours = self.pooled(fault, method).wrong
            theirs = self.pooled(fault, PLAIN_MEDIAN).wrong
            yield f"{fault.name} {ours}/{theirs}", ours <= MOST_WRONG_SHARE * theirs

    def outvote_checks(self, method: str) -> Iterator[tuple[str, bool]]:
        site = self.experiment.site
        for fault, trials in self.trials.items():
            shares = self.healthy_shares(
                fault, trials, method, site.reference_leaves, site.end
            )
            share = statistics.fmean(shares.values())
            yield f"{fault.name} {share:.2%}", share < MOST_OUTVOTED
