"""One pass with no settings: `Online` against scikit-learn and Vowpal Wabbit."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import problems
import sides
import vowpalwabbit
from matplotlib.figure import Figure
from problems import Problem
from timing import Bench, header, ratio, row


def race(bench_of: Callable[[Problem], Bench], whole: Problem, from_text: bool) -> None:
    training, held_out = whole.split(0.1)
    bench = bench_of(training)
    with tempfile.TemporaryDirectory() as folder:
        if from_text:
            svmlight, vowpal = Path(folder, "data.svm"), Path(folder, "data.vw")
            training.write_text(svmlight, vowpal)
            ours = bench.worker.side("online", in_order=True, l2=0.0, path=str(svmlight))
            peer, theirs = "Vowpal Wabbit", sides.vowpal(training, vowpal)
        else:
            ours = bench.worker.side("online", in_order=True)
            peer, theirs = "`SGDRegressor`", sides.sklearn_default_sgd(training, 1)
        t = bench.time({"ours": ours, "peer": theirs, "batch": bench.worker.side("fit")})
    own, other, batch = [f"{held_out.objective(result.params):.4f}" for result in t.values()]
    name = whole.name + ", from text" * from_text
    row(name, t["ours"], own, peer, t["peer"], other, ratio(t["peer"], t["ours"]), batch)


def compare(bench_of: Callable[[Problem], Bench], real: list[Path], pictures: Path | None) -> None:
    header(
        "data",
        "`Online`, ms",
        "its loss",
        "against",
        "its ms",
        "its loss",
        "speed-up",
        "`fit`'s loss",
    )
    race(bench_of, problems.gaussian(10**6, 20), from_text=False)
    race(bench_of, problems.gaussian(10**6, 100), from_text=False)
    race(bench_of, problems.gaussian(10**6, 20), from_text=True)
    race(bench_of, problems.zipf(), from_text=True)
    for path in real:
        race(bench_of, problems.from_file(path), from_text=True)
    if pictures and real:
        plot(bench_of(problems.from_file(real[0])), pictures / "progressive-loss.png")


def plot(bench: Bench, path: Path) -> None:
    """The mean loss so far, with each row predicted before it is learned."""
    problem = bench.problem
    workspace = vowpalwabbit.Workspace("--loss_function logistic --quiet")
    scores = []
    for line in problem.lines(" | "):
        example = workspace.parse(line)
        workspace.learn(example)
        scores.append(example.get_simplelabel_prediction())
        workspace.finish_example(example)
    runs = [
        bench.worker.side("steps", rule=rule, rate=rate, l2=0.0)().params
        for rule in ["plain", "adagrad", "adam"]
        for rate in 10.0 ** -np.arange(12)
    ]
    curves = {
        "talweg Online": bench.worker.side("steps", l2=0.0)().params,
        "Vowpal Wabbit, defaults": np.logaddexp(0, -problem.y * np.array(scores)),
        "talweg Sgd, best of 36 rules and steps": min(
            (run for run in runs if len(run)), key=np.sum
        ),
    }
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, rows = figure.subplots(), np.arange(1, len(problem.y) + 1)
    for name, losses in curves.items():
        axes.semilogx(rows, losses.cumsum() / rows, label=f"{name}: {losses.mean():.3f}")
    axes.set(xlabel="rows", ylabel="progressive log loss", xlim=(30, rows[-1]), ylim=(0.3, 0.8))
    axes.set_title(f"One pass over the raw columns of {problem.name}")
    axes.legend()
    figure.savefig(path, dpi=110)
