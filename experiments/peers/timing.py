"""Timing contestants against each other, and printing what was found."""

import statistics
import time
from dataclasses import dataclass

from problems import Floats, Problem
from sides import Run, Side, Worker


@dataclass
class Result:
    seconds: float
    params: Floats

    def __str__(self) -> str:
        return f"{1e3 * self.seconds:,.{1 if self.seconds < 0.1 else 0}f}"


class Bench:
    """One problem, loaded on both sides."""

    def __init__(self, worker: Worker, problem: Problem, repeats: int) -> None:
        worker.load(problem)
        self.worker, self.problem, self.repeats = worker, problem, repeats
        self.lowest = float("inf")

    def excess(self, params: Floats) -> float:
        """Over the lowest objective that any side has reached so far."""
        objective = self.problem.objective(params)
        self.lowest = min(self.lowest, objective)
        return objective / self.lowest - 1

    def time(self, contestants: dict[str, Side]) -> dict[str, Result]:
        """Runs them in turn, again and again, and keeps each one's median."""
        runs: dict[str, list[Run]] = {name: [] for name in contestants}
        for _ in range(self.repeats):
            for name, side in contestants.items():
                if sum(run.seconds for run in runs[name]) < 10:
                    # The threads of the last contestant spin for a moment before they sleep.
                    time.sleep(0.15)
                    runs[name].append(side())
        return {
            name: Result(statistics.median(run.seconds for run in own), own[-1].params)
            for name, own in runs.items()
        }


def header(*titles: str) -> None:
    print()
    row(*titles)
    row("---", *["---:"] * (len(titles) - 1))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratio(slower: Result, faster: Result) -> str:
    value = slower.seconds / faster.seconds
    return f"{value:.{0 if value >= 20 else 1 if value >= 3 else 2}f}×"
