"""The example's network against `MLPClassifier`, with the same settings."""

import time
from collections.abc import Callable

import numpy as np
from problems import Floats, Problem
from sides import Run, Side
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from timing import Bench, header, ratio, row

EPOCHS, RATE, CLASSES = 30, 1e-3, 10


def sklearn_network(problem: Problem, hidden: int, batch_size: int) -> Side:
    def run() -> Run:
        model = MLPClassifier(
            (hidden,),
            alpha=0.0,
            batch_size=batch_size,
            learning_rate_init=RATE,
            max_iter=EPOCHS,
            n_iter_no_change=EPOCHS,
            random_state=0,
        )
        started = time.perf_counter()
        model.fit(problem.x, problem.y)
        seconds = time.perf_counter() - started
        return Run(seconds, np.concatenate([a.ravel() for a in model.coefs_ + model.intercepts_]))

    return run


def accuracy(params: Floats, hidden: int, test: Problem) -> str:
    sizes = np.cumsum([test.x.shape[1] * hidden, hidden * CLASSES, hidden])
    first, second, first_biases, second_biases = np.split(params, sizes)
    values = np.maximum(test.x @ first.reshape(-1, hidden) + first_biases, 0)
    scores = values @ second.reshape(hidden, -1) + second_biases
    return f"{np.mean(scores.argmax(axis=1) == test.y):.3f}"


def compare(bench_of: Callable[[Problem], Bench]) -> None:
    header("hidden units", "batch", "ms", "accuracy", "`MLPClassifier`", "accuracy", "speed-up")
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    training, test = Problem("digits", x[order] / 16, y[order].astype(float), "softmax").split(0.2)
    bench = bench_of(training)
    for hidden in [100, 512]:
        for batch_size in [32, 200]:
            settings = {"hidden": hidden, "batch_size": batch_size, "rate": RATE, "epochs": EPOCHS}
            ours = bench.worker.side("network", **settings)
            t = bench.time({"ours": ours, "peer": sklearn_network(training, hidden, batch_size)})
            own, other = [accuracy(result.params, hidden, test) for result in t.values()]
            row(hidden, batch_size, t["ours"], own, t["peer"], other, ratio(t["peer"], t["ours"]))
