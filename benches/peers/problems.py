"""The data sets of the comparison, and the objective that judges every side."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.datasets import load_svmlight_file

Floats = NDArray[np.float64]


@dataclass
class Problem:
    """Features, dense or CSR, with targets. Logistic targets are -1 or +1."""

    name: str
    x: Any
    y: Floats
    loss: str = "squared"
    l2: float = 0.0

    def objective(self, params: Floats) -> float:
        """The mean loss and penalty of the weights, which the intercept follows."""
        weights = params[:-1]
        scores = self.x @ weights + params[-1]
        if self.loss == "logistic":
            losses = np.logaddexp(0, -self.y * scores)
        else:
            losses = 0.5 * (scores - self.y) ** 2
        return float(losses.mean() + 0.5 * self.l2 * weights @ weights)

    def write_arrays(self, folder: Path) -> None:
        self.y.tofile(folder / "targets")
        if sparse.issparse(self.x):
            self.x.data.tofile(folder / "values")
            self.x.indptr.astype(np.uint64).tofile(folder / "offsets")
            self.x.indices.astype(np.uint64).tofile(folder / "indices")
        else:
            self.x.tofile(folder / "values")

    def write_text(self, svmlight: Path, vowpal: Path) -> None:
        rows = sparse.csr_matrix(self.x)
        with svmlight.open("w") as ours, vowpal.open("w") as theirs:
            for y, start, end in zip(self.y, rows.indptr, rows.indptr[1:]):
                pairs = zip(rows.indices[start:end].tolist(), rows.data[start:end].tolist())
                entries = " ".join(f"{j + 1}:{value:.6g}" for j, value in pairs)
                ours.write(f"{y:.6g} {entries}\n")
                theirs.write(f"{y:.6g} | {entries}\n")


def gaussian(rows: int, columns: int, correlation: float = 0.0) -> Problem:
    """y = w.x + unit noise. Neighbouring columns have the given correlation."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    name = f"10{'⁶' if rows == 10**6 else '⁵'} × {columns}"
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


def zipf() -> Problem:
    """500,000 rows of unit length, each with 50 of 2^20 features, drawn with odds 1/rank."""
    rows, columns, per_row = 500_000, 2**20, 50
    rng = np.random.default_rng(0)
    draws = (columns ** rng.random((rows, 2 * per_row))).astype(np.int32) - 1
    ranks = [list(dict.fromkeys(row.tolist()))[:per_row] for row in draws]
    indices = np.sort(rng.permutation(columns)[np.array(ranks)], axis=1).astype(np.int32)
    values = rng.random((rows, per_row)) + 0.5
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    offsets = np.arange(0, rows * per_row + 1, per_row, dtype=np.int32)
    x = sparse.csr_matrix((values.ravel(), indices.ravel(), offsets), (rows, columns))
    return labelled("sparse", x, 2.0)


def from_file(path: Path) -> Problem:
    """A classification set: svmlight, or CSV with a header and the label last."""
    if path.suffix == ".svm":
        x, y = load_svmlight_file(str(path))
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    else:
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        x, y = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    return Problem(path.stem, x, np.where(y > 0, 1.0, -1.0), "logistic", 1 / len(y))
