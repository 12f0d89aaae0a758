import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from helpers import reference
from helpers.cli import get_cli_error, run_cli_successfully
from helpers.outputs import get_field_values, read_cluster_records
from helpers.points import make_blobs, write_csv
from softcanopy import InputError, find_canopies
from softcanopy.algorithms.canopy.builder import find_seeds
from softcanopy.algorithms.canopy.scans import CanopyScan
from softcanopy.algorithms.canopy.subsampling import KEPT_ROWS, Coverage
from softcanopy.algorithms.canopy.thresholds import compute_distance_matrix
from softcanopy.core.arrays import to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.parallel import use_threads
from softcanopy.core.settings import CanopySettings
from softcanopy.distances.measures import get_measure
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.preprocessing.sampling import sample_indices


def assert_equals_reference(actual, points, t1, t2, name="euclidean", atol=1e-9):
    seeds, members = reference.find_canopies(points, t1, t2, reference.DISTANCES[name])
    assert_array_equal(to_dense(actual.seeds), points[seeds])
    assert actual.counts.tolist() == [len(rows) for rows in members]
    assert_allclose(
        to_dense(actual.centers), [points[rows].mean(axis=0) for rows in members], atol=atol
    )
    radii = [(points[rows] - points[rows[0]]).std(axis=0) for rows in members]
    assert_allclose(to_dense(actual.radii), radii, atol=atol)


@pytest.mark.parametrize("name", reference.DISTANCES)
@pytest.mark.parametrize("quantiles", [(0.02, 0.01), (0.3, 0.1), (0.9, 0.002)])
def test_equals_the_row_by_row_reference(name, quantiles):
    points, _ = make_blobs(1500, 4, 8)
    t1, t2 = np.quantile(reference.DISTANCES[name](points[:99], points[99:]), quantiles) * 1.001
    assert_equals_reference(find_canopies(points, t1, t2, measure=name), points, t1, t2, name)


@pytest.mark.parametrize("offset", [0, 1e9, 0.1])
@pytest.mark.parametrize("unit", [1, 0.1])
@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev"])
def test_ties_on_a_threshold(name, unit, offset):
    points = np.random.default_rng(0).integers(40, size=(3000, 2)) * unit + offset
    actual = find_canopies(points, 10 * unit, 5 * unit, measure=name)
    assert_equals_reference(actual, points, 10 * unit, 5 * unit, name, atol=1e-6)


def test_thousands_of_canopies_with_ties():
    points = np.random.default_rng(0).integers(200, size=(5000, 2)) + 1e6
    actual = find_canopies(points, 5, 2)
    assert actual.k > 2500
    assert_equals_reference(actual, points, 5, 2, "euclidean", atol=1e-6)


@pytest.mark.parametrize(
    ("name", "t1", "t2"), [("euclidean", 5, 4), ("cosine", 0.71, 0.53), ("tanimoto", 0.811, 0.703)]
)
def test_sparse_canopies_stay_sparse_and_equal_dense_ones(name, t1, t2):
    rng = np.random.default_rng(0)
    points = rng.integers(1, 4, (900, 60)) * (rng.random((900, 60)) < 0.08) * 1.0
    points[:, ::2] = 0
    points = points[points.any(axis=1)]
    actual = find_canopies(sparse.csr_array(points), t1, t2, measure=name)
    assert sparse.issparse(actual.centers)
    assert_equals_reference(actual, points, t1, t2, name, atol=1e-7)


def test_radii_of_tight_groups_far_apart_do_not_cancel():
    points = np.random.default_rng(0).normal(size=(600, 2)) * 1e-4
    points += np.tile([0, 1e7, -1e7], 200)[:, None]
    assert_equals_reference(find_canopies(points, 1, 2e-4), points, 1, 2e-4, atol=1e-9)


def test_weights_count_as_repeated_rows():
    points, _ = make_blobs(200, 2, 4)
    weights = np.random.default_rng(0).integers(3, size=200)
    weighted = find_canopies(points, 4, 2, weights=weights)
    repeated = find_canopies(points.repeat(weights, axis=0), 4, 2)
    assert_array_equal(weighted.counts, repeated.counts)
    assert_allclose(weighted.centers, repeated.centers)


def test_the_filter_keeps_canopies_with_more_points():
    points = np.array([[0.0], [0], [0], [10], [10], [20]])
    assert find_canopies(points, 2, 1, cluster_filter=2).counts.tolist() == [3]


def test_filter_that_removes_all_canopies_is_an_error():
    points = np.array([[0.0], [0], [0], [10], [10], [20]])
    with pytest.raises(InputError, match="lower the cluster filter"):
        find_canopies(points, 2, 1, cluster_filter=3)


@given(
    seed=st.integers(0, 999),
    splits=st.integers(2, 6),
    name=st.sampled_from(["euclidean", "manhattan", "chebyshev", "minkowski"]),
    t4=st.floats(0.5, 4),
)
def test_every_point_lies_within_t2_plus_t4_of_a_final_seed(seed, splits, name, t4):
    points, _ = make_blobs(300, 3, 5, seed)
    scan = CanopyScan(FeatureSpace(get_measure(name)), CanopySettings(50, 2, 50, t4))
    local = [scan.summarize([Block(part)]) for part in np.array_split(points, splits)]
    final = scan.merge(local).canopies
    assert reference.DISTANCES[name](points, final.seeds).min(axis=1).max() < 2 + t4
    assert final.counts.max() <= len(points) == final.exclusive_counts.sum()


@pytest.mark.parametrize("runner", ["inline", "local"])
def test_one_mapper_equals_sequential_mode(tmp_path, runner):
    data = write_csv(tmp_path / "points.csv", make_blobs(2000, 3, 6)[0])
    common = ("canopy", "-i", data, "-t1", 5, "-t2", 2.5, "-cf", 3)
    run_cli_successfully(*common, "-o", tmp_path / "a", "-xm", "sequential")
    run_cli_successfully(*common, "-o", tmp_path / "b", "-r", runner)
    assert read_cluster_records(tmp_path / "a") == read_cluster_records(tmp_path / "b")


def test_several_mappers_count_the_rows_that_follow_each_seed(tmp_path):
    points, _ = make_blobs(900, 2, 5)
    for index, part in enumerate(np.array_split(points, 4)):
        write_csv(tmp_path / "in" / f"{index}.csv", part)
    results = []
    for name, options in ("a", ["--threads", 1]), ("b", ["-r", "local", "--threads", 3]):
        thresholds = ("-t1", 30, "-t2", 2, "-t3", 6, "-t4", 3)
        paths = ("-i", tmp_path / "in", "-o", tmp_path / name)
        run_cli_successfully("canopy", *paths, *thresholds, *options)
        results.append(read_cluster_records(tmp_path / name))
    for actual in results:
        assert_array_equal(get_field_values(actual, "seed"), get_field_values(results[0], "seed"))
        for canopy in actual:
            later = points[(points == canopy["seed"]).all(axis=1).argmax() :]
            members = later[np.linalg.norm(later - canopy["seed"], axis=1) < 6]
            assert canopy["n"] == len(members)
            assert_allclose(canopy["center"], members.mean(axis=0))
            assert_allclose(canopy["radius"], members.std(axis=0), atol=1e-12)


@pytest.mark.parametrize("runner", ["inline", "local"])
def test_too_many_canopies_stop_the_run(tmp_path, out, runner):
    data = write_csv(tmp_path / "points.csv", make_blobs(2000, 3, 6)[0])
    options = ("-t1", 0.01, "-t2", 0.01, "--max-canopies", 500, "-r", runner)
    message = get_cli_error("canopy", "-i", data, "-o", out, *options)
    assert "500" in message
    assert "--max-canopies" in message
    assert "T2 =" in message
    assert not out.exists()


def build_coverage(points, threshold, row_count=None):
    space = FeatureSpace(get_measure("euclidean"))
    probes = points[sample_indices(len(points), 500, 0)]
    distances = compute_distance_matrix(probes, space.measure)
    return Coverage.from_probes(space, probes, distances, threshold, row_count or len(points))


def build_fine_scan(points, threshold):
    coverage = build_coverage(points, threshold)
    settings = CanopySettings(threshold, threshold)
    return CanopyScan(coverage.space, settings, budget=30, coverage=coverage)


@pytest.fixture(scope="module")
def fine_canopies():
    """Of three periodic clusters of 40,000 rows each, and 100 distant rows among them."""
    random = np.random.default_rng(0)
    points = np.tile([[0.0, 0], [50, 0], [0, 50]], (40_000, 1)) + random.normal(size=(120_000, 2))
    points[random.choice(120_000, 100, replace=False)] += [1000, 1000]
    points[points[:, 0] > 500] = random.normal(1000, 1, (100, 2))
    return build_fine_scan(points, 15).summarize([Block(points)]).canopies


def test_fine_canopies_count_a_rare_group_exactly(fine_canopies):
    assert fine_canopies.counts[fine_canopies.centers[:, 0] > 500].tolist() == [100]


def test_fine_canopies_count_a_split_that_subsampling_empties():
    points = np.zeros((10 * KEPT_ROWS, 2))
    scan, block = build_fine_scan(points, 1), Block(points)
    summaries = [scan.summarize([block.slice_rows(*span)]) for span in ((1, 2), (2, len(points)))]
    assert len(summaries[0].canopies) == 0
    merged = scan.merge(summaries)
    assert merged.row_count == len(points) - 1
    assert_allclose(merged.canopies.counts, [len(points)], rtol=0.01)


def test_coverage_omits_centers_that_add_no_rows():
    random = np.random.default_rng(0)
    points = random.normal(size=(20_000, 8)) + 100 * random.integers(3, size=(20_000, 1))
    coverage = build_coverage(points, 5)
    seeds = find_seeds(coverage.space.build_distances(points[:500]), 5)
    assert 3 <= len(coverage.centers) < len(seeds) / 2
    assert coverage.subsample_rows(Block(points)).row_count < 1.5 * KEPT_ROWS


@pytest.mark.parametrize(("threshold", "row_count"), [(1, KEPT_ROWS), (1e-9, 10**6)])
def test_few_or_scattered_rows_are_not_subsampled(threshold, row_count):
    points = np.random.default_rng(0).normal(size=(1000, 2))
    assert build_coverage(points, threshold, row_count) is None


def test_fine_canopies_do_not_depend_on_the_thread_count():
    points = np.sort(np.random.default_rng(0).uniform(0, 100, (60_000, 1)), axis=0)
    scan = build_fine_scan(points, 5)
    counts = []
    for thread_count in 1, 3:
        with use_threads(thread_count):
            counts.append(scan.summarize(Block(points).split_rows(1000)).canopies.counts.tolist())
    assert counts[0] == counts[1]


def test_fine_canopies_estimate_large_groups(fine_canopies):
    large = fine_canopies.select_canopies(fine_canopies.centers[:, 0] < 500)
    assert_allclose(large.counts, [40_000] * 3, rtol=0.01)
    assert_allclose(large.centers, [[0, 0], [50, 0], [0, 50]], atol=0.1)
    assert_allclose(large.variances, 1, atol=0.1)
