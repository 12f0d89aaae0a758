"""python -m benchmarks.large_k [WORKLOAD...]: a large k beside faiss, on one thread."""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import faiss
import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d
from threadpoolctl import threadpool_limits

from benchmarks.timing import Comparison, describe_machine, print_table
from softcanopy import cluster

FAISS_ITERATIONS = 25  # its default
CHUNK_ROWS = 10_000


@dataclass(frozen=True)
class Workload:
    description: str
    make_points: Callable[[], Any]
    k: int
    faiss_iterations: int = FAISS_ITERATIONS  # with fewer, its time is projected


def make_topic_vectors(row_count: int, column_count: int, k: int) -> Any:
    """Unit vectors like text embeddings: 3k subtopics of unequal size within k / 20 topics, with
    a variance that decays over the columns."""
    random = np.random.default_rng(1)
    topics = random.standard_normal((k // 20, column_count), dtype=np.float32)
    centers = topics[random.integers(len(topics), size=3 * k)]
    centers += 0.7 * random.standard_normal(centers.shape, dtype=np.float32)
    sizes = random.lognormal(0, 1, len(centers))
    points = centers[random.choice(len(centers), row_count, p=sizes / sizes.sum())]
    points += 0.7 * random.standard_normal(points.shape, dtype=np.float32)
    points *= np.arange(1, column_count + 1, dtype=np.float32) ** -0.4
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def make_equidistant_vectors(row_count: int, column_count: int, k: int) -> Any:
    """Unit vectors around k unrelated directions, with as much noise as signal. No cluster has
    neighbors, which is the worst case for canopies."""
    random = np.random.default_rng(1)
    centers = random.standard_normal((k, column_count), dtype=np.float32)
    points = centers[random.integers(k, size=row_count)]
    points += random.standard_normal(points.shape, dtype=np.float32)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def load_photo_patches(row_count: int) -> Any:
    """8 x 8 color patches of scikit-learn's two sample images, in 192 columns."""
    patches = [
        extract_patches_2d(image, (8, 8), max_patches=row_count // 2, random_state=0)
        for image in load_sample_images().images
    ]
    return np.concatenate(patches).reshape(row_count, -1).astype(np.float32) / 255


WORKLOADS = {
    "topics": Workload("topic vectors", lambda: make_topic_vectors(100_000, 384, 1000), 1000),
    "patches": Workload("photo patches", lambda: load_photo_patches(100_000), 1000),
    "equidistant": Workload(
        "equidistant clusters", lambda: make_equidistant_vectors(100_000, 384, 1000), 1000
    ),
    "million": Workload(
        "topic vectors", lambda: make_topic_vectors(1_000_000, 128, 10_000), 10_000, 2
    ),
}


def compute_inertia(points: Any, centers: Any, labels: Any) -> float:
    chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, len(points), CHUNK_ROWS))
    return sum(float(np.square(points[rows] - centers[labels[rows]]).sum()) for rows in chunks)


def run_faiss(points: Any, workload: Workload) -> tuple[float, float]:
    """Return the CPU seconds of a default fit and assignment, and the inertia."""
    kmeans = faiss.Kmeans(points.shape[1], workload.k, niter=workload.faiss_iterations)
    start = time.process_time()
    kmeans.train(points)
    trained = time.process_time()
    labels = kmeans.assign(points)[1]
    training_seconds = (trained - start) * FAISS_ITERATIONS / workload.faiss_iterations
    seconds = training_seconds + time.process_time() - trained
    return seconds, compute_inertia(points, kmeans.centroids, labels)


def compare_with_faiss(names: list[str], is_complete: bool = False) -> Iterator[Comparison]:
    for workload in map(WORKLOADS.__getitem__, names):
        if is_complete:
            workload = replace(workload, faiss_iterations=FAISS_ITERATIONS)
        points = workload.make_points()
        start = time.process_time()
        model = cluster(points, workload.k, threads=1)
        seconds = time.process_time() - start
        faiss_seconds, faiss_inertia = run_faiss(points, workload)
        ratio = compute_inertia(points, model.centers, model.labels) / faiss_inertia
        note = f"inertia {ratio:.3f} of its"
        if workload.faiss_iterations < FAISS_ITERATIONS:
            note += f" after the {workload.faiss_iterations} iterations that its time is based on"
        shape = "{:,} x {:,}".format(*points.shape)
        description = f"{workload.description}, {shape}, k = {workload.k:,}"
        yield Comparison(description, seconds, "faiss.Kmeans", faiss_seconds, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS)
    parser.add_argument("--complete", action="store_true", help="never project faiss's time")
    arguments = parser.parse_args()
    names = arguments.workloads or ["topics", "patches", "equidistant"]
    cluster(make_topic_vectors(2000, 8, 256), 256)  # loads the modules
    print(f"{describe_machine()}, faiss {faiss.__version__}")
    with threadpool_limits(1):
        comparisons = compare_with_faiss(names, arguments.complete)
        print_table("A default fit and every row's cluster, CPU time", comparisons)


if __name__ == "__main__":
    main()
