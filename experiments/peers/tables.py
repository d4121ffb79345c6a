"""Reading tables, beside polars."""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars
from timing import header, row

WAYS = ["read", "strict", "pass", "predict"]

# Each side reads in a new process, so that neither has memory left from an earlier run.
PEER = """
import polars, sys, time
start = time.perf_counter()
table = polars.read_csv(sys.argv[1])
print(time.perf_counter() - start)
"""


def write_table(path: Path, rows: int, categories: list[int], decimals: int | None) -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 20))
    columns = {f"x{j}": x[:, j] for j in range(20)}
    for levels in categories:
        names = np.array([f"level {level}" for level in range(levels)])
        columns[f"c{levels}"] = random.choice(names, rows)
    columns["y"] = x.sum(axis=1) + random.normal(size=rows)
    polars.DataFrame(columns).write_csv(path, float_precision=decimals)


def median_times(path: Path, repeats: int) -> dict[str, float]:
    command = ["cargo", "run", "--quiet", "--release", "-p", "experiments", "--bin", "reading"]
    times = defaultdict(list)
    for _ in range(repeats):
        for line in subprocess.check_output([*command, str(path)], text=True).splitlines():
            way, seconds = line.split()
            times[way].append(float(seconds))
        peer = subprocess.check_output([sys.executable, "-c", PEER, str(path)])
        times["polars"].append(float(peer))
    return {way: statistics.median(seconds) for way, seconds in times.items()}


def compare(repeats: int) -> None:
    header("table", "polars", "`Reader`", "`Csv`", "a streamed pass", "predicting")
    tables: list[tuple[str, int, list[int], int | None]] = [
        ("10⁴ × 20", 10**4, [], 6),
        ("10⁶ × 20", 10**6, [], 6),
        ("the same, with all 17 digits", 10**6, [], None),
        ("10⁶ × 20, and three categories", 10**6, [5, 50, 500], 6),
    ]
    for name, rows, categories, decimals in tables:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            write_table(path, rows, categories, decimals)
            times = median_times(path, repeats)
        cells = [f"{times[way] / times['polars']:.2f}" if way in times else "" for way in WAYS]
        row(name, f"{1e3 * times['polars']:,.0f}", *cells)
