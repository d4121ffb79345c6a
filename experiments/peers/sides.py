"""The contestants. Each is a function that does one timed run."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import vowpalwabbit
from problems import Floats, Problem
from sklearn.linear_model import Ridge, SGDClassifier, SGDRegressor


@dataclass
class Run:
    seconds: float
    params: Floats


Side = Callable[[], Run]


class Worker:
    """The Rust process, which holds a copy of one problem at a time."""

    def __init__(self) -> None:
        build = "cargo build -r -p experiments --bin worker --message-format json"
        messages = subprocess.check_output(build.split(), text=True).splitlines()
        binary = [m for m in map(json.loads, messages) if m.get("executable")][-1]["executable"]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([binary], stdin=pipe, stdout=pipe, text=True)
        self.defaults: dict[str, Any] = {}

    def ask(self, **request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def load(self, problem: Problem) -> None:
        with tempfile.TemporaryDirectory() as folder:
            problem.write_arrays(Path(folder))
            self.ask(task="load", path=folder, features=problem.x.shape[1])
        self.defaults = {"loss": problem.loss, "l1": problem.l1, "l2": problem.l2, "epochs": 1}

    def side(self, task: str, **settings: Any) -> Side:
        def run() -> Run:
            answer = self.ask(task=task, **(self.defaults | settings))
            return Run(answer["seconds"], np.array(answer["params"]))

        return run


def per_epoch(side: Side, epochs: int) -> Side:
    def run() -> Run:
        whole = side()
        return Run(whole.seconds / epochs, whole.params)

    return run


def estimator(model: Any, problem: Problem, overwrites: bool = False) -> Side:
    def run() -> Run:
        x = problem.x.copy() if overwrites else problem.x
        started = time.perf_counter()
        model.fit(x, problem.y)
        seconds = time.perf_counter() - started
        return Run(seconds, np.append(model.coef_, model.intercept_))

    return run


def sklearn_sgd(problem: Problem, rate: float, epochs: int, **options: bool) -> Side:
    settings = options | {
        "penalty": "l2" if problem.l2 else None,
        "alpha": problem.l2,
        "learning_rate": "constant",
        "eta0": rate,
        "max_iter": epochs,
        "tol": None,
        "random_state": 0,
    }
    if problem.loss == "logistic":
        return estimator(SGDClassifier(loss="log_loss", **settings), problem)
    return estimator(SGDRegressor(**settings), problem)


def sklearn_default_sgd(problem: Problem, max_epochs: int = 1000) -> Side:
    return estimator(SGDRegressor(random_state=0, max_iter=max_epochs), problem)


def sklearn_cholesky(problem: Problem) -> Side:
    """At its fastest: it centres the data in place, and the copy for that is not timed."""
    return estimator(Ridge(alpha=1e-9, solver="cholesky", copy_X=False), problem, overwrites=True)


def vowpal(problem: Problem, path: Path) -> Side:
    """Its default update, with parsing on its second thread."""
    columns = problem.x.shape[1]
    bits = max(columns.bit_length() + 1, 10)
    options = f"-d {path} -b {bits} --loss_function {problem.loss}"
    constant_feature = 11650396

    def run() -> Run:
        started = time.perf_counter()
        workspace = vowpalwabbit.Workspace(options + " --quiet")
        seconds = time.perf_counter() - started
        slots = [*range(1, columns + 1), constant_feature % 2**bits]
        params = np.array([workspace.get_weight(slot) for slot in slots])
        workspace.finish()
        return Run(seconds, params)

    return run
