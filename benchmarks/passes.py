"""One pass over the data, compared with other programs and with its own matrix products."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from benchmarks import peers
from benchmarks.timing import (
    Comparison,
    Workload,
    measure_min_times,
    measure_wall_times,
    run_in_background,
)
from softcanopy import find_canopies
from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.algorithms.scans import FuzzyScan
from softcanopy.core.arrays import Floats, Points, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.core.parallel import use_threads
from softcanopy.core.schema import Schema
from softcanopy.distances.measures import EUCLIDEAN, get_measure
from softcanopy.jobs.backends.registry import open_backend
from softcanopy.jobs.options import RunOptions
from softcanopy.pipeline.prepare import FitContext
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions

DTYPES = ("float32", "float64")
TALL, NARROW, WIDE = (200_000, 32, 50), (500_000, 2, 15), (50_000, 256, 100)


def make_points_and_centers(rows: int, columns: int, k: int) -> tuple[Floats, Floats]:
    """Return unit-variance blobs with means from -10 to 10, and initial centers near them."""
    random = np.random.default_rng(0)
    centers = random.uniform(-10, 10, (k, columns))
    points = random.standard_normal((rows, columns))
    points += centers[random.integers(k, size=rows)]
    return points, centers + random.normal(0, 0.1, centers.shape)


def make_documents(rows: int, columns: int, per_row: int) -> Points:
    """Word counts: a few common columns, and many rare ones."""
    random = np.random.default_rng(0)
    topics = random.integers(20, size=rows).repeat(per_row)
    words = ((columns ** random.random(rows * per_row)).astype(int) + topics * 37) % columns
    coordinates = np.arange(rows, dtype=np.int32).repeat(per_row), words.astype(np.int32)
    return sparse.csr_array((np.ones(len(words)), coordinates), shape=(rows, columns))


def make_fuzzy_pass(
    points: Points,
    centers: Floats,
    m: float = 2,
    measure: str = "euclidean",
    count: int | None = 1,
    weights: Floats | None = None,
    scale: str = "none",
) -> Workload:
    """Return one iteration of `fuzzy_kmeans` in the dtype of `points`, on `count` threads."""
    data = InMemoryDataset.from_block(Block(points, weights))
    space = FitContext.from_dataset(data, Schema(()), get_measure(measure), scale).space
    centers = to_dense(space.transform_centers(centers))

    objective = FuzzyCMeans(m, dtype=points.dtype.name)

    def run() -> Any:
        with use_threads(count):
            return data.run(FuzzyScan(space, [centers], objective))[0].compute_centers(centers)

    return run


def format_size(rows: int, columns: int, k: int) -> str:
    return f"{rows:,} x {columns:,}, k = {k:,}"


def benchmark_core(directory: Path) -> Iterator[Comparison]:
    """Passes and canopies: CPU time on one thread, unless stated."""
    for size in TALL, NARROW:
        points, centers = make_points_and_centers(*size)
        for m in 2, 1.25:
            yield from _compare_with_peers(points, centers, m)
    points, centers = make_points_and_centers(*WIDE)
    ours, floor = measure_min_times(
        make_fuzzy_pass(points, centers), peers.make_product_workload(points, centers), repeats=25
    )
    yield Comparison(f"pass, {format_size(*WIDE)}", ours, "two bare products", floor)
    for size in TALL, NARROW, WIDE:
        data = make_points_and_centers(*size)
        ours, usual = measure_min_times(
            make_fuzzy_pass(*data, 1.37), make_fuzzy_pass(*data), repeats=15
        )
        yield Comparison(f"pass, {format_size(*size)}, m = 1.37", ours, "m = 2", usual)
    yield from map(_compare_two_threads, (TALL, NARROW, WIDE))
    points, _ = make_points_and_centers(*TALL)
    canopies = partial(find_canopies, points, 20, 15, threads=1)
    (ours,), (loop,) = (
        measure_min_times(canopies),
        measure_min_times(partial(peers.find_canopies_row_by_row, points, 20, 15), repeats=1),
    )
    work = f"`find_canopies`, 200,000 x 32, {canopies().k} canopies"
    yield Comparison(work, ours, "a row-by-row numpy loop", loop)
    yield _compare_inline_iteration(directory)


def benchmark_floors(directory: Path) -> Iterator[Comparison]:
    """Other shapes, measures and kinds of data: CPU time on one thread."""
    for size in NARROW, (270_000, 3, 12):
        data = make_points_and_centers(*size)
        ours, floor = measure_min_times(
            make_fuzzy_pass(*data), peers.make_product_workload(*data), repeats=40
        )
        yield Comparison(f"pass, {format_size(*size)}", ours, "two bare products", floor)
    for size in TALL, (100_000, 16, 20):
        yield from _compare_measures(size)
    for rows, columns, per_row, k in (200_000, 20_000, 60, 20), (100_000, 10**6, 100, 5):
        points = make_documents(rows, columns, per_row)
        centers = (points[:k] + points[k : 2 * k]).toarray()
        for measure in "cosine", "euclidean":
            bare = peers.make_sparse_product_workload(points, centers)
            ours, floor = measure_min_times(
                make_fuzzy_pass(points, centers, 1.1, measure), bare, repeats=9
            )
            work = f"sparse {measure} pass, {format_size(rows, columns, k)}, {points.nnz:,} values"
            yield Comparison(work, ours, "two sparse products", floor)
    points, centers = make_points_and_centers(200_000, 32, 5000)
    canopies = partial(find_canopies, points, 16, 15, threads=1)
    ours, floor = measure_min_times(
        canopies, peers.make_product_workload(points, centers, both=False), repeats=4
    )
    work = f"`find_canopies`, 200,000 x 32, {canopies().k:,} canopies"
    yield Comparison(work, ours, "one product with the seeds", floor)


def _compare_with_peers(points: Floats, centers: Floats, m: float) -> Iterator[Comparison]:
    """Both peers compute in float64 whatever the input, so each is timed once."""
    passes = {dtype: make_fuzzy_pass(points.astype(dtype), centers, m) for dtype in DTYPES}
    before = measure_min_times(*passes.values())
    times = {"scikit-fuzzy": peers.time_scikit_fuzzy_pass(points, len(centers), m)}
    if e1071_time := peers.time_e1071_pass(points, centers, m):
        times["e1071"] = e1071_time
    peer, *slower = sorted(times, key=times.__getitem__)
    note = "".join(f"{name} {times[name] * 1000:.0f} ms" for name in slower) or "no e1071"
    size = format_size(*points.shape, len(centers))
    after = measure_min_times(*passes.values())
    for dtype, *seconds in zip(passes, before, after, strict=True):
        yield Comparison(f"{dtype} pass, {size}, m = {m}", min(seconds), peer, times[peer], note)


def _time_with_scikit_fuzzy(
    points: Floats, centers: Floats, m: float, measure: str, metric: str
) -> tuple[float, float]:
    """Return the minimum pass time of softcanopy and of scikit-fuzzy."""
    ours = make_fuzzy_pass(points, centers, m, measure)
    (before,) = measure_min_times(ours)
    theirs = peers.time_scikit_fuzzy_pass(points, len(centers), m, metric)
    return min(before, *measure_min_times(ours)), theirs


def _compare_two_threads(size: tuple[int, int, int]) -> Comparison:
    """Two busy processes show how much this machine's second core can give at best."""
    data = make_points_and_centers(*size)
    alone, pooled = make_fuzzy_pass(*data), make_fuzzy_pass(*data, count=None)
    with use_threads(2):  # a run keeps its threads from pass to pass
        two, one = measure_wall_times(pooled, alone, repeats=40)
    with run_in_background(alone):
        (crowded,) = measure_wall_times(alone, repeats=20)
    work, note = (
        f"pass, {format_size(*size)}, two threads",
        f"two processes {2 * one / crowded:.1f}x",
    )
    return Comparison(f"{work}, wall time", two, "one thread", one, note=note)


def _compare_measures(size: tuple[int, int, int]) -> Iterator[Comparison]:
    points, centers = make_points_and_centers(*size)
    for measure, metric in (
        ("squared-euclidean", "sqeuclidean"),
        ("manhattan", "cityblock"),
        ("chebyshev", "chebyshev"),
        ("cosine", "cosine"),
    ):
        ours, peer = _time_with_scikit_fuzzy(points, centers, 2, measure, metric)
        yield Comparison(f"{measure} pass, {format_size(*size)}", ours, "scikit-fuzzy", peer)
    # scikit-fuzzy cannot pass SciPy an exponent, and SciPy has no Tanimoto distance.
    cubed = partial(cdist, points, centers, "minkowski", p=3)
    with_cubes, with_squares = measure_min_times(cubed, partial(cdist, points, centers), repeats=2)
    euclidean = peers.time_scikit_fuzzy_pass(points, len(centers), 2)
    for measure, beside, peer in (
        (
            "minkowski",
            "scikit-fuzzy, given `cdist` with p = 3",
            euclidean - with_squares + with_cubes,
        ),
        ("tanimoto", "scikit-fuzzy, Euclidean", euclidean),
    ):
        (ours,) = measure_min_times(make_fuzzy_pass(points, centers, 2, measure))
        yield Comparison(f"{measure} pass, {format_size(*size)}", ours, beside, peer)


def _compare_inline_iteration(directory: Path) -> Comparison:
    size = (1_000_000, 32, 50)
    points, centers = make_points_and_centers(*size)
    np.save(path := directory / "inline.npy", points)
    with ExitStack() as stack:
        stack.enter_context(use_threads(1))
        passes = []
        for method in "mapreduce", "sequential":
            backend = stack.enter_context(open_backend(RunOptions(method=method, threads=1)))
            schema = infer_schema(backend.storages.list_sources([str(path)]), ReadOptions())
            data, _ = backend.pack_input(schema, str(directory / method))
            passes.append(
                partial(data.run, FuzzyScan(FeatureSpace(EUCLIDEAN), [centers], FuzzyCMeans(2)))
            )
        inline, sequential = measure_min_times(*passes)
    return Comparison(
        f"inline MapReduce iteration, {format_size(*size)}",
        inline,
        "sequential",
        sequential,
    )
