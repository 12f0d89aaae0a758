"""The tables of `benchmarks.quality` on cluster shapes, beside KMeans, Gaussian mixtures and Genie.

Agreement is the adjusted Rand index without noise points, and times are CPU time on one thread.
"""

import csv
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import softcanopy
from benchmarks import datasets
from softcanopy.core.arrays import Floats, Ints
from softcanopy.tuning.shapes.search import ShapeSearch

PROJECT = Path(__file__).resolve().parents[1]
PUBLISHED = {"KMeans": "kmeans", "Gaussian mixture": "gaussian_mixture", "Genie": "genie_g0.3"}
# rows, columns, k, the standard deviation of the centers
TILTED = ((5000, 2, 4, 1.2), (50_000, 4, 8, 0.6), (100_000, 8, 10, 0.3), (1_000_000, 16, 8, 0.15))

type Table = Iterator[list[Any]]  # the header, then the rows


def compare_battery(data: Path) -> Table:
    """Gagolewski's battery. The peers' figures are from their published labels, with k given."""
    with (data / "battery" / "published.csv").open() as file:
        sets = list(csv.DictReader(file))
    scores, shapes = [], []
    for entry in sets:
        points = np.loadtxt(data / "battery" / f"{entry['name']}.data.gz")
        labels = np.loadtxt(data / "battery" / f"{entry['name']}.labels0.gz")
        models = [
            softcanopy.cluster(points, k, shape=shape)
            for k in (int(entry["k"]), None)
            for shape in ("auto", "sphere")
        ]
        own = [
            adjusted_rand_score(labels[labels > 0], m.predict(points)[labels > 0]) for m in models
        ]
        scores.append([*own, *(float(entry[column]) for column in PUBLISHED.values())])
        shapes.append(models[0].shape)
    yield ["sets", "auto", "sphere", "auto, k chosen", "sphere, k chosen", *PUBLISHED]
    for prefix in ("", "fcps", "graves", "sipu", "uci"):
        selected = np.array(scores)[[entry["name"].startswith(prefix) for entry in sets]]
        yield [f"{prefix or 'all'} ({len(selected)})", *_format_scores(*selected.mean(axis=0))]
    loss = max(sphere - auto for auto, sphere, *_ in scores)
    yield [f"largest loss against spheres: {loss:.3f}; chosen: {dict(Counter(shapes))}"]


def compare_species(data: Path) -> Table:
    """k = 3. The peers get standardized penguins."""
    yield ["data", "auto", "sphere", "KMeans", "Gaussian mixture"]
    for name in ("iris", "penguins"):
        frame = pd.read_csv(PROJECT / "data" / f"{name}.csv").drop(columns="year", errors="ignore")
        points = frame.select_dtypes("number").dropna()
        scaled = points / points.std() if name == "penguins" else points
        own = [softcanopy.cluster(points, 3, shape=s).predict(points) for s in ("auto", "sphere")]
        peers = [peer(3, random_state=0).fit_predict(scaled) for peer in (KMeans, GaussianMixture)]
        species = frame["species"][points.index]
        yield [name, *_format_scores(*(adjusted_rand_score(species, p) for p in own + peers))]


def compare_tilted(data: Path) -> Table:
    """Generated Gaussians with an axis ratio of 10, k given. Up to 50,000 rows are scored."""
    yield ["rows x columns", "k", "auto", "sphere", "Bayes classifier"]
    for row_count, width, k, spread in TILTED:
        points, labels, classify = make_tilted_ellipsoids(row_count, width, k, spread)
        models = [softcanopy.cluster(points, k, shape=shape) for shape in ("auto", "sphere")]
        predictions = [
            predict(points[:50_000]) for predict in (*(m.predict for m in models), classify)
        ]
        scores = (adjusted_rand_score(labels[:50_000], predicted) for predicted in predictions)
        yield [f"{row_count:,} x {width}", k, *_format_scores(*scores)]


def compare_mixture_speed(data: Path) -> Table:
    """1,000,000 x 16 generated Gaussians, k = 20: the fit and every row's cluster."""
    points, labels, _ = make_tilted_ellipsoids(1_000_000, 16, 20, 0.3)
    yield ["program", "time", "agreement"]
    programs: dict[str, Callable[[], Any]] = {
        '`shape="ellipsoid"`': lambda: softcanopy.cluster(points, 20, shape="ellipsoid").labels,
        "`GaussianMixture`": lambda: GaussianMixture(20, random_state=0).fit_predict(points),
    }
    for name, program in programs.items():
        predicted, seconds = _measure_time(program)
        yield [name, f"{seconds:.1f} s", *_format_scores(adjusted_rand_score(labels, predicted))]


def compare_shape_overhead(data: Path) -> Table:
    """The time of the choice within a default fit that keeps spheres."""
    pixels = np.vstack([datasets.load_photo(name) for name in datasets.PHOTOS])
    yield ["data", "k", "shape", "choice", "whole fit", "share"]
    choose_candidate, times = ShapeSearch.choose_candidate, []

    def record_time(search: ShapeSearch) -> Any:
        result, seconds = _measure_time(lambda: choose_candidate(search))
        times.append(seconds)
        return result

    for name, points, k in (
        ("separate blobs, 500,000 x 2", datasets.make_blobs(500_000, 2, 15)[0], 15),
        (
            "overlapping blobs, 500,000 x 2",
            datasets.make_blobs(500_000, 2, 15, min_separation=4)[0],
            15,
        ),
        (
            "overlapping blobs, 500,000 x 8",
            datasets.make_blobs(500_000, 8, 10, min_separation=4)[0],
            10,
        ),
        ("correlated blobs, 500,000 x 16", datasets.make_correlated_blobs(500_000, 16, 20), 20),
        *(("pixels, 546,560 x 3", pixels, k) for k in (8, 16, None)),
    ):
        with patch.object(ShapeSearch, "choose_candidate", record_time):
            model, seconds = _measure_time(lambda: softcanopy.cluster(points, k))  # noqa: B023
        durations = (f"{1000 * value:.0f} ms" for value in (times[-1], seconds))
        yield [name, k or "chosen", model.shape, *durations, f"{times[-1] / seconds:.0%}"]


def make_tilted_ellipsoids(
    row_count: int, width: int, k: int, spread: float
) -> tuple[Floats, Ints, Callable[[Floats], Ints]]:
    """Return rows of randomly rotated Gaussians, their labels, and the Bayes classifier."""
    rng = np.random.default_rng(1)
    rotations = np.linalg.qr(rng.normal(size=(k, width, width))).Q
    factors = rotations * np.geomspace(1, 0.1, width)
    gaussians = [multivariate_normal(spread * rng.normal(size=width), f @ f.T) for f in factors]
    labels, points = rng.integers(k, size=row_count), np.empty((row_count, width))
    for label, gaussian in enumerate(gaussians):
        points[labels == label] = gaussian.rvs(np.count_nonzero(labels == label), rng)
    return points, labels, lambda rows: np.argmax([g.logpdf(rows) for g in gaussians], axis=0)


def _format_scores(*scores: float) -> list[str]:
    return [f"{score:.3f}" for score in scores]


def _measure_time(workload: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return workload(), time.process_time() - start


TABLES = {
    table.__name__.removeprefix("compare_"): table
    for table in (
        compare_battery,
        compare_species,
        compare_tilted,
        compare_mixture_speed,
        compare_shape_overhead,
    )
}
