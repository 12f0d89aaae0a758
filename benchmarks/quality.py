"""python -m benchmarks.quality [DATA] [--only TABLE...]

The quality of the clusters with default settings, beside the peers with theirs.
Times are CPU time on one thread.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import skfuzzy
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from tests.helpers import hard_tables
from threadpoolctl import threadpool_limits

import softcanopy
from benchmarks import datasets, shapes
from benchmarks.timing import describe_machine
from softcanopy.core.arrays import Floats, Ints

SYNTHETIC_SETS = ("s1", "s3", "s4", "a1", "a3", "unbalance", "r15", "d31", "hepta", "birch1")
REAL_SETS = ("wine", "iris", "seeds", "synthetic_control", "segment", "letter")
SLOW_PEER_SIZE = 500_000  # from this many rows x k, the fuzzy peers run one seed
Table = Iterator[list[Any]]  # the header, then the rows


class Fit(NamedTuple):
    centers: Floats
    labels: Ints
    passes: int | None


def run_softcanopy(points: Floats, k: int, seed: int) -> Fit:
    model = softcanopy.cluster(points, k, seed=seed)
    return Fit(model.centers, model.predict(points), model.passes)


def run_scikit_fuzzy(points: Floats, k: int, seed: int) -> Fit:
    centers, memberships, *_, passes, _ = skfuzzy.cmeans(points.T, k, 2, 0.005, 1000, seed=seed)
    return Fit(centers, memberships.argmax(axis=0), passes)


def run_fuzzy_c_means(points: Floats, k: int, seed: int) -> Fit:
    from fcmeans import FCM

    model = FCM(n_clusters=k, random_state=seed)
    model.fit(points)
    return Fit(model.centers, model.u.argmax(axis=1), None)


def run_kmeans(points: Floats, k: int, seed: int) -> Fit:
    model = KMeans(k, random_state=seed).fit(points)
    return Fit(model.cluster_centers_, model.labels_, model.n_iter_)


Program = Callable[[Floats, int, int], Fit]
PROGRAMS: dict[str, Program] = {
    "softcanopy": run_softcanopy,
    "scikit-fuzzy": run_scikit_fuzzy,
    **({"fuzzy-c-means": run_fuzzy_c_means} if find_spec("fcmeans") else {}),
    "KMeans": run_kmeans,
}


def measure_recovery(data: Path) -> Table:
    """k given: the seeds with which every true cluster gets a center, and the median time."""
    yield ["data", "k", *PROGRAMS]
    for name in SYNTHETIC_SETS:
        points, labels = datasets.load_labeled_points(data / "benchmarks", name)
        cells, k = [], labels.max() + 1
        for program in PROGRAMS.values():
            fits, seconds = _run_seeds(program, points, k, 10)
            missed = [datasets.count_missed_clusters(points, labels, fit.centers) for fit in fits]
            cells.append(f"{missed.count(0)} of {len(fits)}, {_format_time(seconds)}")
        yield [name, k, *cells]


def measure_passes(data: Path) -> Table:
    """k given: the iteration's passes over the whole data, the maximum over the seeds."""
    yield ["data", "k", "seeds", "passes", "time"]
    for name, (points, labels), seed_count in (
        ("birch1", datasets.load_labeled_points(data / "benchmarks", "birch1"), 10),
        ("blobs, 1,000,000 x 2", datasets.make_blobs(1_000_000, 2, 15), 3),
        ("blobs, 1,000,000 x 16", datasets.make_blobs(1_000_000, 16, 40), 3),
    ):
        fits, seconds = _run_seeds(run_softcanopy, points, labels.max() + 1, seed_count)
        passes = max(fit.passes or 0 for fit in fits)
        yield [name, labels.max() + 1, seed_count, passes, _format_time(seconds)]


def measure_count(data: Path) -> Table:
    """k not given. No peer chooses it."""
    yield ["data", "true k", "chosen", "time"]
    for name in (*SYNTHETIC_SETS, "iris", "wine", "seeds"):
        points, labels = datasets.load_labeled_points(data / "benchmarks", name)
        model, seconds = _time_call(softcanopy.cluster, points)
        yield [name, labels.max() + 1, model.k, _format_time(seconds)]
    correct_count, times = 0, []
    for points, labels in map(datasets.make_blob_layout, range(100)):
        model, seconds = _time_call(softcanopy.cluster, points)
        correct_count += model.k == labels.max() + 1
        times.append(seconds)
    yield ["100 blob layouts", "4 to 80", f"{correct_count} right", _format_time(median(times))]


def measure_agreement(data: Path) -> Table:
    """k given: the adjusted Rand index, median of 5 seeds. The peers do not scale the columns."""
    yield ["data", *PROGRAMS]
    for name in REAL_SETS:
        points, labels = datasets.load_labeled_points(data / "benchmarks", name)
        cells = []
        for program in PROGRAMS.values():
            fits, seconds = _run_seeds(program, points, labels.max() + 1, 5)
            score = median(adjusted_rand_score(labels, fit.labels) for fit in fits)
            cells.append(f"{score:.3f}, {_format_time(seconds)}")
        yield [name, *cells]


def measure_robustness(data: Path) -> Table:
    """5 generated tables of each kind: the mean adjusted Rand index without the outliers."""
    yield ["table", "softcanopy, k given", "KMeans, k given", "k chosen correctly"]
    for generate in hard_tables.GENERATORS:
        scores, correct_count = [], 0
        for points, labels in (generate(np.random.default_rng(seed)) for seed in range(5)):
            k, inlier_mask = labels.max() + 1, labels >= 0
            filled = np.where(np.isnan(points), np.nanmean(points, axis=0), points)
            fits = run_softcanopy(points, k, 0), run_kmeans(filled, k, 0)
            scores.append(
                [adjusted_rand_score(labels[inlier_mask], fit.labels[inlier_mask]) for fit in fits]
            )
            correct_count += softcanopy.cluster(points).k == k
        name = generate.__name__.removeprefix("make_").replace("_", " ")
        yield [
            name,
            *(f"{mean(s):.2f}" for s in zip(*scores, strict=True)),
            f"{correct_count} of 5",
        ]


def measure_balance(data: Path) -> Table:
    """Skewed tables: the cluster sizes."""
    yield ["data", "k = 5", "k chosen", "KMeans, k = 5"]
    for name in ("snsdata.csv", "wholesale_annotated.csv"):
        frame = pd.read_csv(data / "messy" / name, encoding="cp1252")
        frame = frame.loc[:, ~frame.columns.str.startswith("Unnamed")].select_dtypes("number")
        sizes = [softcanopy.cluster(frame, k).sizes for k in (5, None)]
        sizes.append(np.bincount(run_kmeans(frame.fillna(frame.mean()).to_numpy(), 5, 0).labels))
        yield [name, *(" / ".join(f"{n:,}" for n in sorted(s, reverse=True)) for s in sizes)]


def measure_text(data: Path) -> Table:
    """classic3, k = 3: the adjusted Rand index, median of 5 seeds."""
    yield ["values", "softcanopy", "KMeans"]
    counts, labels = load_svmlight_file(data / "sparse" / "classic3.svmlight")
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    for name, points in ("counts", counts), ("TF-IDF", TfidfTransformer().fit_transform(counts)):
        runs = (
            [program(points, 3, seed) for seed in range(5)]
            for program in (run_softcanopy, run_kmeans)
        )
        scores = (median(adjusted_rand_score(labels, fit.labels) for fit in fits) for fits in runs)
        yield [name, *(f"{score:.3f}" for score in scores)]


def measure_cores(data: Path) -> Table:
    """Yeast expression, rows standardized, k = 16. Distinct centers are over 0.1 apart."""
    yield ["data", "m", "distinct centers", "memberships of 0.7 or more"]
    points = np.loadtxt(data / "messy" / "yeast.table.txt", skiprows=2, usecols=range(1, 18))
    shuffled = np.random.default_rng(0).permuted(points, axis=1)
    for name, rows in ("real", points), ("shuffled within each row", shuffled):
        model = softcanopy.cluster(rows, 16, scale="rows")
        merged_count = np.tril(cdist(model.centers, model.centers) <= 0.1, -1).any(axis=1).sum()
        core_count = np.count_nonzero(model.memberships(rows).max(axis=1) >= 0.7)
        yield [name, f"{model.m:.4g}", 16 - merged_count, f"{core_count:,}"]


def measure_seeds(data: Path) -> Table:
    """Of 10 seeds, those within 0.5% of the lowest objective of both columns."""
    yield ["data", "k", "default", "n_init=1"]
    for name, points, k in (
        ("winequality-red", pd.read_csv(data / "messy" / "winequality-red.csv", sep=";"), 6),
        ("segment", datasets.load_labeled_points(data / "benchmarks", "segment")[0], 7),
        ("letter", datasets.load_labeled_points(data / "benchmarks", "letter")[0], 26),
    ):
        models = [softcanopy.cluster(points, k, seed=seed, shape="sphere") for seed in range(10)]
        models += [
            softcanopy.cluster(points, k, seed=s, m=models[0].m, n_init=1) for s in range(10)
        ]
        objectives = np.reshape([model.objective for model in models], (2, 10))
        yield [name, k, *(objectives <= 1.005 * objectives.min()).sum(axis=1)]


def measure_acceleration(data: Path) -> Table:
    """A photo's pixels, m = 2, from the same k random colors, run to convergence."""
    yield ["photo", "k", "accelerated", "plain", "change in the objective"]
    for name in datasets.PHOTOS:
        points = datasets.load_photo(name)
        colors = np.unique(points, axis=0)
        for k in (8, 16, 32):
            start = np.random.default_rng(0).choice(colors, k, replace=False)
            runs = [
                _time_call(softcanopy.fuzzy_kmeans, points, start, accelerate=on, max_iter=2000)
                for on in (True, False)
            ]
            cells = [f"{model.passes} passes, {_format_time(seconds)}" for model, seconds in runs]
            yield [name, k, *cells, f"{runs[0][0].objective / runs[1][0].objective - 1:+.2%}"]


TABLES = {
    name.removeprefix("measure_"): function
    for name, function in globals().items()
    if name.startswith("measure_")
} | shapes.TABLES


def _run_seeds(
    program: Program, points: Floats, k: int, seed_count: int
) -> tuple[list[Fit], float]:
    """Return a fit for each seed, and their median time."""
    is_slow = program in (run_scikit_fuzzy, run_fuzzy_c_means) and len(points) * k >= SLOW_PEER_SIZE
    runs = [
        _time_call(program, points, int(k), seed) for seed in range(1 if is_slow else seed_count)
    ]
    return [fit for fit, _ in runs], median(seconds for _, seconds in runs)


def _time_call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def _format_time(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    if not (arguments.data / "benchmarks").is_dir():
        parser.error(f"{arguments.data} has no directory `benchmarks`; see docs/choices.md")
    warnings.simplefilter("ignore", softcanopy.ClusteringWarning)
    print(describe_machine())
    with threadpool_limits(1):
        for table in map(TABLES.__getitem__, arguments.only):
            rows = table(arguments.data)
            header = next(rows)
            print(f"\n{table.__doc__}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
            for row in rows:
                print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
