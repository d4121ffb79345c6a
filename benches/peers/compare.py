"""Times talweg beside its peers, and prints one Markdown table. Start it with `run`."""

import argparse
import statistics
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import problems
import sides
from matplotlib.figure import Figure
from problems import Problem
from sides import Side, Worker, per_epoch

EPOCHS = 5
SHAPES = [(10**6, 5), (10**6, 20), (10**6, 100), (10**5, 1000)]


@dataclass
class Result:
    seconds: float
    excess: float | None

    def __str__(self) -> str:
        excess = "" if self.excess is None else f"{max(self.excess, 0):.0e}"
        return f"{1e3 * self.seconds:.{1 if self.seconds < 0.1 else 0}f} | {excess}"


class Bench:
    """One problem, loaded on both sides."""

    def __init__(self, worker: Worker, problem: Problem, repeats: int) -> None:
        worker.load(problem)
        self.worker, self.problem, self.repeats = worker, problem, repeats
        self.optimum = problem.objective(worker.side("auto", tolerance=1e-11, epochs=999)().params)
        self.results: dict[str, Result] = {}

    def time(self, contestants: dict[str, Side]) -> None:
        """Runs them in turn, again and again, and keeps each one's median."""
        runs: dict[str, list[sides.Run]] = {name: [] for name in contestants}
        for _ in range(self.repeats):
            for name, side in contestants.items():
                # The threads of the last contestant spin for a moment before they sleep.
                time.sleep(0.15)
                runs[name].append(side())
        for name, all_runs in runs.items():
            params = all_runs[-1].params
            excess = self.problem.objective(params) / self.optimum - 1 if len(params) else None
            self.results[name] = Result(statistics.median(r.seconds for r in all_runs), excess)

    def row(self, ours: str, other: str, target: float | None = None) -> None:
        """`target` is the speed-up to reach: below 1 where talweg may take longer."""
        mine, theirs = self.results[ours], self.results[other]
        speedup = theirs.seconds / mine.seconds
        verdict = (
            "" if target is None else f"{target:.2f}{'' if speedup >= target else ', **missed**'}"
        )
        cells = [self.problem.name, ours, mine, other, theirs, f"{speedup:.2f}", verdict]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    def epochs(self, task: str, rate: float, **settings: object) -> Side:
        return per_epoch(self.worker.side(task, rate=rate, epochs=EPOCHS, **settings), EPOCHS)

    def sklearn_epochs(self, rate: float, **settings: bool) -> Side:
        return per_epoch(sides.sklearn_sgd(self.problem, rate, EPOCHS, **settings), EPOCHS)


def dense_epochs(bench: Bench) -> None:
    columns, rate = bench.problem.x.shape[1], 1e-4
    contestants = {
        "SGD epoch, in order": bench.epochs("sgd in order", rate),
        "SGDRegressor, in order": bench.sklearn_epochs(rate, shuffle=False),
        "SGD epoch, shuffled": bench.epochs("sgd", rate),
        "SGDRegressor, shuffled": bench.sklearn_epochs(rate, shuffle=True),
        "SGD epoch, averaged": bench.epochs("sgd averaged", rate),
        "SGDRegressor, averaged": bench.sklearn_epochs(rate, shuffle=True, average=True),
        "reading once": bench.worker.side("read"),
        "GD epoch": bench.epochs("gd", 0.9),
        "minibatch epoch, in order": bench.epochs("minibatch", 256 * rate),
        "the same, downstream loss": bench.epochs("sgd in order", rate, loss="downstream"),
        "the same, f32": bench.epochs("sgd in order", rate, single=True),
    }
    if columns == 100:
        contestants["obvious nalgebra loop"] = bench.worker.side("obvious loop", rate=rate)
    bench.time(contestants)
    near_limit = 1 / 1.3
    bench.row("SGD epoch, in order", "SGDRegressor, in order", 3)
    bench.row("SGD epoch, in order", "reading once", near_limit if columns >= 100 else None)
    bench.row("the same, downstream loss", "SGD epoch, in order", 1 / 1.05)
    bench.row("the same, f32", "SGD epoch, in order", 1.6 if columns >= 100 else None)
    bench.row("SGD epoch, shuffled", "SGDRegressor, shuffled", {100: 3, 1000: 2.5}.get(columns, 5))
    if columns == 100:
        bench.row("SGD epoch, shuffled", "obvious nalgebra loop", 5)
    bench.row("SGD epoch, averaged", "SGDRegressor, averaged")
    for ours in ["GD epoch", "minibatch epoch, in order"]:
        bench.row(ours, "reading once", near_limit if columns >= 20 else None)


def least_squares(bench: Bench, has_targets: bool) -> None:
    problem, worker = bench.problem, bench.worker
    peers: dict[str, tuple[Side, float | None]] = {
        "Cholesky ridge": (sides.sklearn_cholesky(problem), 2),
        "SGDRegressor, defaults": (sides.sklearn_default_sgd(problem), 10),
        "nalgebra normal equations": (worker.side("normal equations"), None),
    }
    contestants = {"`fit`": worker.side("fit")} | {name: side for name, (side, _) in peers.items()}
    if has_targets:
        contestants["`fit` from a `DMatrix`"] = worker.side("fit matrix")
        contestants["`fit`, a tenth of the rows"] = worker.side("fit", rows=len(problem.y) // 10)
    bench.time(contestants)
    for name, (_, target) in peers.items():
        bench.row("`fit`", name, target if has_targets else None)
    if has_targets:
        bench.row("`fit` from a `DMatrix`", "`fit`", 0.5)
        bench.results["`fit`, a tenth of the rows"].excess = None
        bench.row("`fit`", "`fit`, a tenth of the rows", 1 / 12)


def logistic(bench: Bench) -> None:
    solver, side = sides.best_logistic(bench.problem, bench.optimum)
    bench.time({"`fit`, logistic": bench.worker.side("fit"), solver: side})
    bench.row("`fit`, logistic", solver, 2)


def sparse_epochs(bench: Bench) -> None:
    ours, theirs = "logistic SGD epoch, shuffled", "SGDClassifier"
    bench.time({ours: bench.epochs("sgd", 0.1), theirs: bench.sklearn_epochs(0.1, shuffle=True)})
    bench.row(ours, theirs, 2)


def text_pass(bench: Bench, rate: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        svmlight, vowpal = Path(folder, "data.svm"), Path(folder, "data.vw")
        bench.problem.write_text(svmlight, vowpal)
        ours = bench.worker.side("text", path=str(svmlight), rate=rate, l2=0.0)
        theirs = sides.vowpal(bench.problem, vowpal, rate)
        bench.time({"one pass over text": ours, "Vowpal Wabbit": theirs})
    bench.row("one pass over text", "Vowpal Wabbit", 1)


def plot(bench: Bench, path: Path) -> None:
    """Each point is a whole run, stopped after so many epochs."""
    problem, worker, counts = bench.problem, bench.worker, [1, 2, 3, 5]
    curves = {
        "talweg Auto": [worker.side("auto", epochs=n) for n in [1, 2, 100]],
        "talweg Sgd, step 1e-5": [worker.side("sgd", rate=1e-5, epochs=n) for n in counts],
        "SGDRegressor, defaults": [sides.sklearn_default_sgd(problem, n) for n in [*counts, 1000]],
        "Cholesky ridge": [sides.sklearn_cholesky(problem)],
        "nalgebra normal equations": [worker.side("normal equations")],
    }
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, runs in curves.items():
        bench.time({f"{name} {i}": side for i, side in enumerate(runs)})
        points = [bench.results[f"{name} {i}"] for i in range(len(runs))]
        excesses = [max(point.excess or 0, 1e-11) for point in points]
        axes.loglog([point.seconds for point in points], excesses, "o-", label=name)
    axes.axhline(1e-6, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel="seconds", ylabel="relative excess loss (shown down to 1e-11)")
    axes.set_title(f"Least squares, {problem.name}")
    axes.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["epochs", "least-squares", "logistic", "sparse", "text"]
    parser.add_argument("--only", action="append", choices=parts, help="run just these parts")
    parser.add_argument(
        "--real",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="a real classification set to add, such as adult.csv or a9a.svm",
    )
    parser.add_argument("--plot", type=Path, help="where to save the plot of loss against time")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    wanted = set(options.only or parts)
    warnings.simplefilter("ignore")
    worker = Worker()

    def bench_of(problem: Problem) -> Bench:
        return Bench(worker, problem, options.repeats)

    print("| data | talweg | ms | excess | against | ms | excess | speed-up | target |")
    print("| --- | --- | ---: | ---: | --- | ---: | ---: | ---: | --- |")
    for rows, columns in SHAPES if wanted & {"epochs", "least-squares"} else []:
        bench = bench_of(problems.gaussian(rows, columns))
        if "epochs" in wanted:
            dense_epochs(bench)
        if "least-squares" in wanted:
            least_squares(bench, has_targets=True)
        if options.plot and columns == 100:
            plot(bench, options.plot)
    for rows, columns in SHAPES[2:] if "least-squares" in wanted else []:
        least_squares(bench_of(problems.gaussian(rows, columns, 0.95)), has_targets=False)
    if "logistic" in wanted:
        dense = problems.gaussian(10**6, 100)
        logistic(bench_of(problems.labelled(dense.name, dense.x, 0.3)))
        for path in options.real:
            logistic(bench_of(problems.from_file(path)))
    if wanted & {"sparse", "text"}:
        bench = bench_of(problems.zipf())
        if "sparse" in wanted:
            sparse_epochs(bench)
            logistic(bench)
        if "text" in wanted:
            text_pass(bench, 0.1)
            text_pass(bench_of(problems.gaussian(10**6, 20)), 1e-4)


if __name__ == "__main__":
    main()
