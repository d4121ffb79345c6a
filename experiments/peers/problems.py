"""The data sets of the comparison, and the objective that judges every side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal, sparse, special
from sklearn.datasets import load_svmlight_file

Floats = NDArray[np.float64]
SHAPES = [(10**6, 5), (10**6, 20), (10**6, 100), (10**5, 1000)]


@dataclass
class Problem:
    """Features, dense or CSR, with targets. Logistic targets are -1 or +1."""

    name: str
    x: Any
    y: Floats
    loss: str = "squared"
    l2: float = 0.0
    l1: float = 0.0

    def objective(self, params: Floats) -> float:
        """The mean loss and penalty of each output's weights, which the intercepts follow."""
        outputs, y = len(params) // (self.x.shape[1] + 1), self.y
        weights = params[:-outputs]
        scores = self.x @ weights.reshape(outputs, -1).T + params[-outputs:]
        match self.loss:
            case "logistic":
                losses = np.logaddexp(0, -y * scores[:, 0])
            case "hinge":
                losses = np.maximum(0, 1 - y * scores[:, 0])
            case "poisson":
                losses = special.kl_div(y, np.exp(scores[:, 0]))
            case "softmax":
                losses = -special.log_softmax(scores, axis=1)[np.arange(len(y)), y.astype(int)]
            case _:
                losses = 0.5 * (scores[:, 0] - y) ** 2
        penalty = self.l1 * np.abs(weights).sum() + 0.5 * self.l2 * weights @ weights
        return float(losses.mean() + penalty)

    def named(self, prefix: str) -> "Problem":
        return replace(self, name=f"{prefix}, {self.name}")

    def with_l1(self, share: float) -> "Problem":
        """With this share of the L1 penalty that takes every weight to zero."""
        slopes = (self.y - self.y.mean()) / (2 if self.loss == "logistic" else 1)
        return replace(self, l1=share * np.abs(slopes @ self.x).max() / len(slopes)).named("L1")

    def split(self, share: float) -> tuple["Problem", "Problem"]:
        """The rows to train on, and the last ones to score without a penalty."""
        cut = round((1 - share) * len(self.y))
        rest = replace(self, x=self.x[cut:], y=self.y[cut:], l2=0.0)
        return replace(self, x=self.x[:cut], y=self.y[:cut]), rest

    def write_arrays(self, folder: Path) -> None:
        self.y.tofile(folder / "targets")
        if sparse.issparse(self.x):
            self.x.data.tofile(folder / "values")
            self.x.indptr.astype(np.uint64).tofile(folder / "offsets")
            self.x.indices.astype(np.uint64).tofile(folder / "indices")
        else:
            self.x.tofile(folder / "values")

    def lines(self, separator: str) -> Iterator[str]:
        rows = sparse.csr_matrix(self.x)
        for y, start, end in zip(self.y, rows.indptr, rows.indptr[1:]):
            pairs = zip(rows.indices[start:end].tolist(), rows.data[start:end].tolist())
            yield f"{y:.6g}{separator}" + " ".join(f"{j + 1}:{value:.6g}" for j, value in pairs)

    def write_text(self, svmlight: Path, vowpal: Path) -> None:
        with svmlight.open("w") as ours, vowpal.open("w") as theirs:
            for line in self.lines(" | "):
                print(line.replace("| ", ""), file=ours)
                print(line, file=theirs)


def shape(rows: int, columns: int) -> str:
    height = {10**6: "10⁶", 10**5: "10⁵"}.get(rows, f"{rows:,}")
    return f"{height} × {columns:,}"


def gaussian(rows: int, columns: int, correlation: float = 0.0) -> Problem:
    """y = w.x + unit noise. Neighbouring columns have the given correlation."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    name = shape(rows, columns)
    if correlation:
        distance = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
        x = x @ np.linalg.cholesky(correlation**distance).T
        name += f", correlation {correlation}"
    return Problem(name, x, x @ rng.standard_normal(columns) + rng.standard_normal(rows))


def labelled(name: str, x: Any, scale: float) -> Problem:
    """Labels drawn from a logistic model whose weights have the given scale."""
    rng = np.random.default_rng(1)
    scores = x @ (scale * rng.standard_normal(x.shape[1]))
    y = np.where(scores + rng.logistic(size=len(scores)) > 0, 1.0, -1.0)
    return Problem(name, x, y, "logistic", 1 / len(y))


def zipf(rows: int = 500_000, columns: int = 2**20) -> Problem:
    """Rows of unit length, each with 50 features that are drawn with odds 1/rank."""
    per_row = 50
    rng = np.random.default_rng(0)
    draws = (columns ** rng.random((rows, 3 * per_row))).astype(np.int32) - 1
    ranks = [list(dict.fromkeys(row.tolist()))[:per_row] for row in draws]
    indices = np.sort(rng.permutation(columns)[np.array(ranks)], axis=1).astype(np.int32)
    values = rng.random((rows, per_row)) + 0.5
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    offsets = np.arange(0, rows * per_row + 1, per_row, dtype=np.int32)
    x = sparse.csr_matrix((values.ravel(), indices.ravel(), offsets), (rows, columns))
    return labelled(f"sparse {shape(rows, columns)}", x, 2.0)


def few_effects(rows: int, columns: int, shifted: bool = False) -> Problem:
    """25 columns matter, and each is correlated with its neighbours."""
    rng = np.random.default_rng(2)
    x = signal.lfilter([0.7], [1, -0.7], rng.standard_normal((rows, columns)))
    if shifted:
        x = x * rng.uniform(0.3, 1.5, columns) + rng.uniform(5, 15, columns)
    y = x[:, rng.permutation(columns)[:25]] @ rng.standard_normal(25) + rng.standard_normal(rows)
    return Problem(shape(rows, columns) + ", columns far from zero" * shifted, x, y)


def factors(rows: int, levels: list[int], loss: str) -> Problem:
    """Every dummy of some factors, whose levels are unevenly common."""
    rng = np.random.default_rng(3)
    picks = [(count * rng.random(rows) ** 2).astype(int) for count in levels]
    x = sparse.hstack([sparse.eye(n, format="csr")[own] for n, own in zip(levels, picks)], "csr")
    scores = x @ rng.normal(0, 0.3, x.shape[1])
    y = rng.poisson(np.exp(scores - 1)) if loss == "poisson" else rng.normal(scores)
    return Problem(f"{loss}, {rows:,} rows of {sum(levels):,} levels", x, y.astype(float), loss)


def classes(features: Problem, count: int, scale: float) -> Problem:
    """Labels drawn from a softmax whose weights have the given scale."""
    rng = np.random.default_rng(4)
    scores = features.x @ rng.normal(0, scale, (features.x.shape[1], count))
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1).astype(float)
    return Problem(f"{count} classes, {features.name}", features.x, y, "softmax", 1 / len(y))


def from_file(path: Path) -> Problem:
    """A classification set: svmlight, or CSV with a header and the label last."""
    if path.suffix == ".svm":
        x, y = load_svmlight_file(str(path))
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    else:
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        x, y = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    order = np.random.default_rng(5).permutation(len(y))
    return Problem(path.stem, x[order], np.where(y[order] > 0, 1.0, -1.0), "logistic", 1 / len(y))
