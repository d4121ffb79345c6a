"""A decay curve, against both methods of SciPy's `least_squares` with an exact Jacobian."""

import time
from collections.abc import Callable

import numpy as np
from problems import Floats, Problem
from scipy.optimize import least_squares
from sides import Run, Side
from timing import Bench, header, ratio, row

# The worker starts from the same parameters.
START = [4.0, 0.5, 1.3]


def peer(x: Floats, y: Floats, method: str) -> Side:
    def residuals(params: Floats) -> Floats:
        return np.asarray(params[0] * np.exp(-params[1] * x) + params[2] - y)

    def jacobian(params: Floats) -> Floats:
        left = np.exp(-params[1] * x)
        return np.array([left, -params[0] * x * left, np.ones_like(x)]).T

    def run() -> Run:
        started = time.perf_counter()
        params = least_squares(residuals, START, jacobian, method=method).x
        return Run(time.perf_counter() - started, params)

    return run


def compare(bench_of: Callable[[Problem], Bench]) -> None:
    header("rows", "talweg, ms", "SciPy's faster method", "its ms", "speed-up")
    for rows in [200, 10**6]:
        x = np.linspace(0, 10, rows)
        y = 3 * np.exp(-0.6 * x) + 1 + 0.05 * np.random.default_rng(0).standard_normal(rows)
        bench = bench_of(Problem("decay", x[:, None], y))
        peers = {method: peer(x, y, method) for method in ["trf", "lm"]}
        times = bench.time({"ours": bench.worker.side("decay")} | peers)
        best = min(peers, key=lambda method: times[method].seconds)
        np.testing.assert_allclose(times["ours"].params, times[best].params, rtol=1e-5)
        row(f"{rows:,}", times["ours"], best, times[best], ratio(times[best], times["ours"]))
