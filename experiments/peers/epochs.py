"""Epochs of the textbook optimizers, against scikit-learn's and against each other."""

from collections.abc import Callable

import problems
from problems import Problem
from sides import Side, per_epoch, sklearn_sgd
from timing import Bench, header, ratio, row

EPOCHS, RATE = 5, 1e-4
RULES: dict[str, dict[str, object]] = {
    "averaging": {"average": True},
    "L1": {"l1": 1e-3},
    "momentum": {"rule": "momentum"},
    "AdaGrad": {"rule": "adagrad"},
    "Adam": {"rule": "adam"},
}


def ours(bench: Bench, task: str, rate: float = RATE, **settings: object) -> Side:
    return per_epoch(bench.worker.side(task, rate=rate, epochs=EPOCHS, **settings), EPOCHS)


def theirs(bench: Bench, rate: float = RATE, **settings: bool) -> Side:
    return per_epoch(sklearn_sgd(bench.problem, rate, EPOCHS, **settings), EPOCHS)


def compare(bench_of: Callable[[Problem], Bench]) -> None:
    header(
        "data",
        "one read, ms",
        "GD",
        "minibatch",
        "SGD in order",
        "speed-up",
        "shuffled",
        "speed-up",
    )
    rule_rows = []
    for rows, columns in problems.SHAPES:
        bench = bench_of(problems.gaussian(rows, columns))
        sides = {
            "read": bench.worker.side("read"),
            "gd": ours(bench, "gd", 0.9),
            "minibatch": ours(bench, "minibatch", 256 * RATE),
            "ordered": ours(bench, "sgd", in_order=True),
            "peer ordered": theirs(bench, shuffle=False),
            "shuffled": ours(bench, "sgd"),
            "peer shuffled": theirs(bench, shuffle=True),
        }
        variants: dict[str, dict[str, object]] = RULES | {
            "own loss": {"loss": "downstream"},
            "f32": {"single": True},
        }
        if columns in (20, 100):
            for name, settings in (variants | {"own rule": {"rule": "downstream"}}).items():
                sides[name] = per_epoch(
                    bench.worker.side("sgd", rate=RATE, epochs=EPOCHS, in_order=True, **settings),
                    EPOCHS,
                )
        t = bench.time(sides)
        speed = [[t[name], ratio(t[f"peer {name}"], t[name])] for name in ["ordered", "shuffled"]]
        row(bench.problem.name, t["read"], t["gd"], t["minibatch"], *speed[0], *speed[1])
        if "own rule" in t:
            costs = [ratio(t[name], t["ordered"]) for name in variants]
            rule_rows.append([bench.problem.name, *costs, ratio(t["own rule"], t["momentum"])])
    bench = bench_of(problems.zipf())
    t = bench.time({"ours": ours(bench, "sgd", 0.1), "peer": theirs(bench, 0.1, shuffle=True)})
    row("sparse, logistic", "", "", "", "", "", t["ours"], ratio(t["peer"], t["ours"]))
    header("data", *RULES, "own loss", "`f32`", "own momentum, over built-in")
    for cells in rule_rows:
        row(*cells)
