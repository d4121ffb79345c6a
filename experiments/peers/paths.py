"""Paths of penalties and cross-validation, against scikit-learn's on the same grid."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import problems
from problems import Floats, Problem
from sides import Run, Side, estimator
from sklearn.linear_model import LassoCV, LogisticRegressionCV, lasso_path
from timing import Bench, header, ratio, row


def grid(problem: Problem) -> Floats:
    rows, columns = problem.x.shape
    return problem.with_l1(1.0).l1 * np.logspace(0, -3 if rows > columns else -2, 100)


def peer_path(problem: Problem, tolerance: float) -> Side:
    def run() -> Run:
        started, means = time.perf_counter(), problem.x.mean(axis=0)
        x, y = problem.x - means, problem.y - problem.y.mean()
        last = lasso_path(x, y, alphas=grid(problem), tol=tolerance, max_iter=20_000)[1][:, -1]
        return Run(time.perf_counter() - started, np.append(last, problem.y.mean() - means @ last))

    return run


def show(bench: Bench, name: str, ours: Side, peer: str, theirs: Side) -> None:
    t = bench.time({"ours": ours, "peer": theirs})
    row(f"{name}, {bench.problem.name}", t["ours"], peer, t["peer"], ratio(t["peer"], t["ours"]))


def compare(bench_of: Callable[[Problem], Bench]) -> None:
    header("work", "talweg, ms", "against", "its ms", "speed-up")
    for shape in [(20_000, 500), (300, 20_000), (2000, 100)]:
        problem = problems.few_effects(*shape)
        penalties = grid(problem)
        bench = bench_of(replace(problem, l1=penalties[-1]))
        side = partial(bench.worker.side, penalties=penalties.tolist())
        # The peer gets the loosest tolerance at which its last fit is within 1e-6.
        bench.excess(side("path")().params)
        tolerance = next(
            t
            for t in 10.0 ** -np.arange(3, 12)
            if bench.excess(peer_path(problem, t)().params) <= 1e-6
        )
        show(bench, "lasso path", side("path"), "`lasso_path`", peer_path(problem, tolerance))
        peer = LassoCV(alphas=penalties, cv=5, tol=tolerance, max_iter=20_000)
        show(bench, "lasso CV", side("validate"), "`LassoCV`", estimator(peer, problem))
    for dense in [problems.gaussian(20_000, 50, 0.7), problems.zipf(20_000, 2**14)]:
        bench = bench_of(problems.labelled(dense.name, dense.x, 1.0))
        penalties = np.logspace(-1, -6, 20)
        peer = LogisticRegressionCV(
            Cs=1 / (0.8 * 20_000 * penalties),
            cv=5,
            scoring="neg_log_loss",
            tol=1e-6,
            max_iter=20_000,
        )
        ours = bench.worker.side("validate", penalties=penalties.tolist())
        show(bench, "logistic CV", ours, "`LogisticRegressionCV`", estimator(peer, bench.problem))
