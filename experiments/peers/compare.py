"""Times talweg beside its peers, and prints Markdown tables. Start it with `run`."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import batch
import curves
import epochs
import networks
import online
import paths
import specialists
import tables
from problems import Problem
from sides import Worker
from timing import Bench


def main() -> None:
    def bench_of(problem: Problem) -> Bench:
        return Bench(worker, problem, options.repeats)

    parts: dict[str, Callable[[], None]] = {
        "epochs": lambda: epochs.compare(bench_of),
        "batch": lambda: batch.compare(bench_of, options.real, options.pictures),
        "specialists": lambda: specialists.compare(bench_of, options.real),
        "curves": lambda: curves.compare(bench_of),
        "paths": lambda: paths.compare(bench_of),
        "networks": lambda: networks.compare(bench_of),
        "tables": lambda: tables.compare(options.repeats),
        "online": lambda: online.compare(bench_of, options.real, options.pictures),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="run just these parts")
    parser.add_argument(
        "--real",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="a real classification set to add, such as adult.csv or a9a.svm",
    )
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="where to save pictures")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    worker = Worker()
    for name in options.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
