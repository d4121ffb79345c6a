"""`fit` against the best specialist solver of each family of problems, at equal accuracy."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import glum
import numpy as np
import problems
import skglm
from problems import Problem
from scipy import sparse
from sides import Side, estimator
from sklearn import linear_model, svm
from timing import Bench, header, ratio, row

MANY = 20_000


def peers(problem: Problem) -> dict[str, Callable[..., Any]]:
    """Each takes the argument `tol`."""
    rows, columns = problem.x.shape
    c = 1 / (rows * (problem.l1 + problem.l2) or 1)
    logistic = partial(linear_model.LogisticRegression, C=c, max_iter=1000, random_state=0)
    # LIBLINEAR penalises the intercept, which a large constant feature makes up for.
    liblinear: dict[str, Callable[..., Any]] = {
        f"LIBLINEAR{' dual' * dual}, constant {size}": partial(
            logistic,
            solver="liblinear",
            dual=dual,
            intercept_scaling=size,
            l1_ratio=float(problem.l1 > 0),
        )
        for dual in [False, True][: 1 if problem.l1 else 2]
        for size in [1, 10]
        if sparse.issparse(problem.x) or not dual
    }
    solvers = ["newton-cholesky"] * (columns < 500 and problem.loss == "logistic") + [
        "newton-cg",
        "lbfgs",
    ]
    newton: dict[str, Callable[..., Any]] = {
        name: partial(logistic, solver=name) for name in solvers
    }
    match problem.loss, bool(problem.l1):
        case "squared", True:
            return {
                "scikit-learn": partial(linear_model.Lasso, problem.l1, max_iter=MANY),
                "skglm": partial(skglm.Lasso, problem.l1, max_iter=500),
            }
        case "squared", False:
            return {"scikit-learn": partial(linear_model.Ridge, rows * problem.l2)}
        case "logistic", True:
            return {
                "skglm": partial(skglm.SparseLogisticRegression, problem.l1, max_iter=200)
            } | liblinear
        case "logistic", False:
            return newton | liblinear
        case "hinge", _:
            return {
                "LIBLINEAR": lambda tol: svm.LinearSVC(
                    loss="hinge", C=c, tol=100 * tol, max_iter=MANY
                )
            }
        case "poisson", _:
            return {
                "scikit-learn": partial(
                    linear_model.PoissonRegressor, alpha=problem.l2, max_iter=MANY
                ),
                "glum": lambda tol: glum.GeneralizedLinearRegressor(
                    family="poisson", alpha=problem.l2, l1_ratio=0, gradient_tol=tol
                ),
            }
    return newton


def race(bench: Bench) -> None:
    """A peer runs at the loosest tolerance that comes as near the lowest objective as `fit` promises."""
    problem, ours = bench.problem, bench.worker.side("fit")
    accuracy = 1e-3 if problem.loss == "hinge" else 1e-6
    first = ours()
    bench.excess(first.params)
    bench.excess(bench.worker.side("auto", tolerance=accuracy / 30, epochs=MANY)().params)
    patience, entrants = 2 + 8 * first.seconds, dict[str, Side]()
    for name, make in peers(problem).items():
        make(tol=0.1).fit(problem.x[:2000], problem.y[:2000])  # compiles
        for tolerance in 10.0 ** -np.arange(2, 11):
            side = estimator(make(tol=tolerance), problem)
            run = side()
            if bench.excess(run.params) <= accuracy:
                entrants[name], patience = side, min(patience, 1.5 * run.seconds)
            if name in entrants or run.seconds > patience:
                break
    assert bench.excess(first.params) <= accuracy, "talweg broke its promise"
    times = bench.time({"ours": ours} | entrants)
    best = min(entrants, key=lambda name: times[name].seconds, default=None)
    if best is None:
        row(problem.name, times["ours"], "none got there in time", "", "")
    else:
        row(problem.name, times["ours"], best, times[best], ratio(times[best], times["ours"]))


def families(real: list[Path]) -> Iterator[Problem]:
    yield problems.few_effects(20_000, 500).with_l1(0.01)
    yield problems.few_effects(300, 20_000).with_l1(0.03)
    yield problems.few_effects(100, 5000, shifted=True).with_l1(0.1)
    yield replace(problems.few_effects(100, 2500, shifted=True), l2=0.01).named("ridge")
    yield problems.factors(40_000, [2000], "squared")
    yield replace(problems.factors(300_000, [4, 12, 50, 300, 5000], "poisson"), l2=1e-5)
    text = problems.zipf(100_000, 2**16)
    yield replace(text, l2=0.0).with_l1(0.01).named("logistic")
    yield text.named("logistic, L2")
    yield replace(text, loss="hinge").named("hinge")
    yield problems.classes(problems.zipf(20_000, 2**14), 20, 4.0)
    yield problems.classes(problems.gaussian(10_000, 19), 110, 0.5)
    for problem in map(problems.from_file, real):
        if sparse.issparse(problem.x):
            yield replace(problem, l2=0.0).with_l1(0.005).named("logistic")
            yield replace(problem, loss="hinge", l2=1e-4).named("hinge")


def compare(bench_of: Callable[[Problem], Bench], real: list[Path]) -> None:
    header("problem", "`fit`, ms", "best peer", "its ms", "speed-up")
    for problem in families(real):
        race(bench_of(problem))
