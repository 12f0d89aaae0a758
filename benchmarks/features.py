"""Sizes, variations of a pass and file formats, each compared with a peer or a baseline."""

import bz2
import gzip
import json
from collections.abc import Iterator
from compression import zstd
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import scipy.io
import scipy.sparse
from sklearn.cluster import KMeans
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from tests.helpers.sequence_writer import write_vectors

import softcanopy
from benchmarks import peers
from benchmarks.commands import to_arrow_table, write_csv
from benchmarks.datasets import remove_values
from benchmarks.passes import (
    TALL,
    format_size,
    make_documents,
    make_fuzzy_pass,
    make_points_and_centers,
)
from benchmarks.timing import (
    Comparison,
    Workload,
    measure_min_times,
)
from softcanopy.core.arrays import Floats
from softcanopy.estimators import Canopy, FuzzyKMeans
from softcanopy.jobs import driver
from softcanopy.tables.block_store import list_file_splits, parse_splits
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.sources import expand_paths

SIZES = (
    (1000, 4, 3),
    (1_000_000, 1, 2),
    (300_000, 8, 10),
    (100_000, 16, 1000),
    (100_000, 100, 2),
    (10_000, 2000, 20),
    (10_000, 2000, 1000),
)
DRIVER_OPTIONS: dict[str, Any] = {"overwrite": True, "mrjob_args": ("--no-conf",)}


def benchmark_sizes(directory: Path) -> Iterator[Comparison]:
    """From 1 to 2,000 columns and k from 2 to 1,000: CPU time on one thread."""
    for size in SIZES:
        points, centers = make_points_and_centers(*size)
        ours, baseline = measure_min_times(
            make_fuzzy_pass(points, centers),
            peers.make_product_workload(points, centers),
            repeats=3,
        )
        yield Comparison(f"pass, {format_size(*size)}", ours, "two bare products", baseline)
        whole = partial(softcanopy.cluster, points, len(centers), threads=1)
        ours, peer = measure_min_times(
            whole, partial(KMeans(len(centers), random_state=0).fit, points), repeats=1
        )
        yield Comparison(
            f"`cluster()`, {format_size(*size)}", ours, "scikit-learn's hard `KMeans`", peer
        )


def benchmark_variations(directory: Path) -> Iterator[Comparison]:
    """Options, at 200,000 x 32 and k = 50: CPU time on one thread."""
    points, centers = make_points_and_centers(*TALL)
    incomplete = remove_values(points)
    plain = make_fuzzy_pass(points, centers)
    for name, work in (
        ("weights", make_fuzzy_pass(points, centers, weights=np.full(len(points), 2.0))),
        ("5% missing values", make_fuzzy_pass(incomplete, centers)),
        ("`--scale standard`", make_fuzzy_pass(points, centers, scale="standard")),
        ("`--scale rows`", make_fuzzy_pass(points, centers / 6, scale="rows")),
    ):
        ours, baseline = measure_min_times(work, plain)
        yield Comparison(f"pass with {name}", ours, "a plain pass", baseline)
    manhattan = peers.make_cdist_workload(points, centers, "cityblock")
    for name, work in (
        (
            "manhattan pass with 5% missing values",
            make_fuzzy_pass(incomplete, centers, measure="manhattan"),
        ),
        (
            "manhattan `find_canopies`",
            partial(softcanopy.find_canopies, points, 90, 70, measure="manhattan", threads=1),
        ),
    ):
        ours, baseline = measure_min_times(work, manhattan, repeats=2)
        yield Comparison(name, ours, "SciPy's `cdist`", baseline)
    fit = partial(softcanopy.fuzzy_kmeans, points, centers, threads=1)
    model = fit()
    for name, work in (
        (f"`fuzzy_kmeans`, converging in {model.passes} passes", fit),
        ("`predict`", partial(model.predict, points)),
        ("`memberships`", partial(model.memberships, points)),
    ):
        ours, baseline = measure_min_times(work, plain, repeats=3)
        yield Comparison(name, ours, "a plain pass", baseline)
    canopies = partial(softcanopy.find_canopies, points, 20, 15)
    for estimator, function, labels in (
        (FuzzyKMeans(init=centers), fit, model.predict),
        (Canopy(t1=20, t2=15), canopies, canopies().predict),
    ):
        ours, *baselines = measure_min_times(
            partial(estimator.fit, points), function, partial(labels, points), repeats=3
        )
        yield Comparison(
            f"`{type(estimator).__name__}.fit`", ours, "its function and `predict`", sum(baselines)
        )
    np.save(data := directory / "points.npy", points)
    np.save(start := directory / "start.npy", centers)
    run = partial(
        driver.fkmeans,
        data,
        directory / "out",
        start,
        delta=0,
        accelerate=False,
        threads=1,
        **DRIVER_OPTIONS,
    )
    ours, baseline = measure_min_times(
        partial(run, max_iter=5, mahout=True), partial(run, max_iter=5), repeats=2
    )
    yield Comparison("`fkmeans --mahout`, 5 iterations", ours, "without `--mahout`", baseline)
    words = make_documents(50_000, 20_000, 60)
    sparse_run = partial(softcanopy.cluster, words, 20, measure="cosine", threads=1)
    ours, peer = measure_min_times(
        sparse_run, partial(KMeans(20, random_state=0).fit, words), repeats=1
    )
    yield Comparison(
        "sparse `cluster()`, 50,000 x 20,000, k = 20", ours, "scikit-learn's hard `KMeans`", peer
    )


def benchmark_formats(directory: Path) -> Iterator[Comparison]:
    """Reading 200,000 x 32 into blocks: CPU time on one thread."""
    points = make_points_and_centers(*TALL)[0].round(5)
    text = write_csv(directory / "a.csv", points).read_bytes()
    one_thread = pyarrow.csv.ReadOptions(use_threads=False)
    read_csv = partial(pyarrow.csv.read_csv, read_options=one_thread)
    as_csv = partial(read_csv, directory / "a.csv")
    for name, content in (
        ("a.csv.gz", gzip.compress(text, 1)),
        ("a.csv.bz2", bz2.compress(text, 1)),
        ("a.csv.zst", zstd.compress(text, 1)),
        ("semicolons.csv", text.replace(b",", b";").replace(b".", b",")),
        ("spaces.txt", text.replace(b",", b"   ")),
    ):
        (directory / name).write_bytes(content)
    incomplete = remove_values(points)
    write_csv(directory / "missing.csv", incomplete)
    pyarrow.parquet.write_table(to_arrow_table(points), directory / "a.parquet")
    np.save(directory / "a.npy", points)
    dump_svmlight_file(points[:50_000], np.zeros(50_000), str(directory / "a.svm"))
    write_vectors(directory / "a.seq", points)
    for name, baseline_name, baseline in (
        ("a.csv", "pyarrow's `read_csv`", as_csv),
        ("a.csv.gz", "pyarrow's `read_csv`", partial(read_csv, directory / "a.csv.gz")),
        ("a.csv.bz2", "pyarrow's `read_csv`", partial(read_csv, directory / "a.csv.bz2")),
        ("a.csv.zst", "pyarrow's `read_csv`", partial(read_csv, directory / "a.csv.zst")),
        ("missing.csv", "`read_csv` on the plain CSV", as_csv),
        ("semicolons.csv", "`read_csv` on the plain CSV", as_csv),
        (
            "spaces.txt",
            "numpy's `loadtxt`",
            partial(np.loadtxt, directory / "spaces.txt", skiprows=1),
        ),
        (
            "a.parquet",
            "pyarrow's `read_table`",
            partial(pyarrow.parquet.read_table, directory / "a.parquet", use_threads=False),
        ),
        ("a.npy", "numpy's `load`", partial(np.load, directory / "a.npy")),
        ("a.svm", "scikit-learn's reader", partial(load_svmlight_file, directory / "a.svm")),
    ):
        yield Comparison(
            f"`{name}`",
            *_compare_times(_make_read_workload(directory / name), baseline_name, baseline),
        )
    csv = _make_read_workload(directory / "a.csv")
    pyarrow.feather.write_feather(to_arrow_table(points), directory / "a.arrow")
    scipy.io.mmwrite(directory / "a.mtx", scipy.sparse.coo_array(points))
    paths = [directory / name for name in ("a.seq", "a.arrow", "a.mtx")]
    for path in (*paths, *_write_text_variants(directory, points, text)):
        times = _compare_times(_make_read_workload(path), "the same rows as CSV", csv)
        yield Comparison(f"`{path.name}`", *times)


def _write_text_variants(directory: Path, points: Floats, text: bytes) -> Iterator[Path]:
    """Write the rows of the CSV `text` as irregular text and in the other text formats."""
    header, *lines = text.splitlines()
    records = to_arrow_table(points).to_pylist()
    attributes = b"".join(b"@attribute %s numeric\n" % name for name in header.split(b","))
    for name, rows in {
        "ragged.csv": [
            header + b",note",
            *(row + b",a" * (i % 3 > 0) for i, row in enumerate(lines)),
        ],
        "padded-quotes.csv": [row.replace(b",", b", ") + b', "a, b"' for row in (header, *lines)],
        "comments.csv": [header, *(row + b"\n# a" * (i % 99 == 50) for i, row in enumerate(lines))],
        "a.arff": [b"@relation a", attributes, b"@data", *lines],
        "a.vec": [b"%d %d" % points.shape, *(b"a " + row.replace(b",", b" ") for row in lines)],
        "a.jsonl": [json.dumps(record).encode() for record in records],
        "a.json": [json.dumps(records).encode()],
    }.items():
        (directory / name).write_bytes(b"\n".join(rows))
        yield directory / name


def _make_read_workload(path: Path) -> Workload:
    def read() -> None:
        schema = infer_schema(expand_paths([path]), ReadOptions())
        for _ in parse_splits(schema, list_file_splits(schema)):
            pass

    return read


def _compare_times(ours: Workload, name: str, baseline: Workload) -> tuple[float, str, float]:
    times = measure_min_times(ours, baseline, repeats=2)
    return times[0], name, times[1]
