"""`fit` on tall, dense least squares and logistic regression."""

from collections.abc import Callable
from pathlib import Path

import problems
import sides
from matplotlib.figure import Figure
from problems import Problem
from specialists import race
from timing import Bench, header, ratio, row


def compare(bench_of: Callable[[Problem], Bench], real: list[Path], pictures: Path | None) -> None:
    header(
        "data",
        "`fit`, ms",
        "from a `DMatrix`",
        "Cholesky ridge",
        "nalgebra's normal equations",
        "`SGDRegressor`",
    )
    shapes = [(*shape, 0.0) for shape in problems.SHAPES] + [
        (*shape, 0.95) for shape in problems.SHAPES[2:]
    ]
    for rows, columns, correlation in shapes:
        bench = bench_of(problems.gaussian(rows, columns, correlation))
        peers = {
            "cholesky": sides.sklearn_cholesky(bench.problem),
            "nalgebra": bench.worker.side("normal equations"),
            "sgd": sides.sklearn_default_sgd(bench.problem),
        }
        t = bench.time(
            {"fit": bench.worker.side("fit"), "matrix": bench.worker.side("fit matrix")} | peers
        )
        row(
            bench.problem.name, t["fit"], t["matrix"], *[ratio(t[name], t["fit"]) for name in peers]
        )
        if pictures and (columns, correlation) == (100, 0.0):
            plot(bench, pictures / "loss-against-time.png")
    header("logistic, L2", "`fit`, ms", "best peer", "its ms", "speed-up")
    race(bench_of(problems.labelled("10⁶ × 100", problems.gaussian(10**6, 100).x, 0.3)))
    for path in real:
        race(bench_of(problems.from_file(path)))
    race(bench_of(problems.zipf()))


def plot(bench: Bench, path: Path) -> None:
    """Each point is a whole run, stopped after so many epochs."""
    problem, worker, counts = bench.problem, bench.worker, [1, 2, 3, 5]
    curves = {
        "talweg Auto": [worker.side("auto", epochs=n) for n in [1, 2, 100]],
        "talweg Online": [worker.side("online", in_order=True)],
        "talweg Sgd, step 1e-5": [worker.side("sgd", rate=1e-5, epochs=n) for n in counts],
        "SGDRegressor, defaults": [sides.sklearn_default_sgd(problem, n) for n in [*counts, 1000]],
        "Cholesky ridge": [sides.sklearn_cholesky(problem)],
        "nalgebra normal equations": [worker.side("normal equations")],
    }
    bench.excess(worker.side("normal equations")().params)
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, runs in curves.items():
        points = bench.time({str(i): side for i, side in enumerate(runs)}).values()
        excesses = [max(bench.excess(point.params), 1e-11) for point in points]
        axes.loglog([point.seconds for point in points], excesses, "o-", label=name)
    axes.axhline(1e-6, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel="seconds", ylabel="relative excess loss (shown down to 1e-11)")
    axes.set_xlim(0.05, 20)
    axes.set_title(f"Least squares, {problem.name}")
    axes.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110)
