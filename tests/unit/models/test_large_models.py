"""Models above the size at which arrays are stored in binary."""

import json
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import adjusted_rand_score

from helpers.cli import run_cli_successfully
from helpers.outputs import get_field_values, read_clustered_rows
from softcanopy import InputError, cluster, fuzzy_kmeans, load
from softcanopy.core import settings
from softcanopy.core.arrays import to_dense
from softcanopy.core.limits import LARGE_ARRAY_VALUES
from softcanopy.distances import neighbors
from softcanopy.jobs import driver
from softcanopy.models.json_arrays import decode_rows, dumps, encode_rows

K, WIDTH = 30, 8400
assert K * WIDTH > LARGE_ARRAY_VALUES


@pytest.fixture(scope="module")
def large_output(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    points = np.random.default_rng(0).normal(size=(2 * K, WIDTH))
    np.save(directory / "points.npy", points)
    np.save(directory / "centers.npy", points[:K])
    options = ("-c", directory / "centers.npy", "-x", 4, "-cd", 0, "--no-accelerate", "-cl")
    run_cli_successfully("fkmeans", directory / "points.npy", "-o", directory / "out", *options)
    return directory / "out", points


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_binary_rows_round_trip_exactly(container):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 10_000)) * (rng.random((40, 10_000)) < 0.7)
    values[0] = 0
    content = dumps(encode_rows(container(values)))
    assert len(content) < 12 * values.size
    assert_array_equal(to_dense(decode_rows(json.loads(content), 10_000)), values)


@pytest.mark.parametrize(("width", "key"), [(300_000, "mask"), (20_000_000, "int32")])
def test_sparse_binary_rows_use_the_smaller_column_encoding(width, key):
    rows = sparse.random_array((3, width), density=100_000 / width, format="csr", rng=0)
    stored = json.loads(dumps(encode_rows(rows)))
    assert stored[0].keys() == {"float64", key}
    assert (decode_rows(stored, width) != rows).nnz == 0


def test_model_file_is_written_in_chunks_of_one_row(large_output):
    chunks = load(large_output[0]).to_files()["model.json"]
    assert max(map(len, chunks)) < 20 * WIDTH


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("count", [2, 5, 40])
def test_nearest_center_distances_in_sections(monkeypatch, container, count):
    monkeypatch.setattr(neighbors, "SECTION_VALUES", 1)
    centers = np.random.default_rng(0).normal(size=(count, 6))
    expected = (squareform(pdist(centers)) + np.diag([np.inf] * count)).min(axis=1)
    assert_allclose(neighbors.compute_nearest_center_distances(container(centers)), expected)


def test_only_first_and_latest_clusters_are_kept(large_output):
    names = sorted(path.name for path in large_output[0].glob("clusters-*"))
    assert names == ["clusters-0", "clusters-4-final"]


def test_loaded_model_reproduces_the_rows(large_output):
    out, points = large_output
    expected = get_field_values(read_clustered_rows(out), "membership").astype(float)
    assert load(out).memberships(points).max(axis=1) == pytest.approx(expected)
    assert (out / "model.json").stat().st_size < 22 * K * WIDTH


def test_binary_cluster_lines_start_fkmeans(large_output, out):
    source = large_output[0]
    options = ("-c", source / "clusters-0", "-x", 4, "-cd", 0, "--no-accelerate", "--json")
    result = run_cli_successfully("fkmeans", source.with_name("points.npy"), "-o", out, *options)
    assert_array_equal(json.loads(result.out)["centers"], load(source).centers)


def make_documents():
    """Return 1,200 rows of 25 words, of which 10 come from one of 20 topics, and the topics."""
    rng, topics = np.random.default_rng(0), np.arange(1200) % 20
    words = rng.integers(400, 60_000, (1200, 25), dtype=np.int32)
    words[:, :10] = 20 * topics[:, None] + rng.integers(20, size=(1200, 10))
    row_indices = np.arange(1200, dtype=np.int32).repeat(25)
    return sparse.csr_array((np.ones(words.size), (row_indices, words.ravel()))), topics


@pytest.mark.parametrize("options", [{}, {"measure": "euclidean"}, {"scale": "minmax"}], ids=str)
@pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")
def test_sparse_centers_approximate_the_dense_fit(options):
    documents, _ = make_documents()
    model = cluster(documents, 20, **options)
    assert model.stored_centers.nnz <= 4 * documents.nnz
    settings = {"m": model.m, "accelerate": False, "max_iter": 1, "delta": np.finfo(float).max}
    settings |= {"measure": model.measure, "scale": model.space.scaling.method}
    exact = fuzzy_kmeans(documents, model.stored_centers, **settings)
    assert np.linalg.norm(exact.centers - model.centers) < 0.02 * np.linalg.norm(exact.centers)
    assert_allclose(to_dense(model.radii), to_dense(exact.radii), atol=0.05)
    assert model.validity == pytest.approx(exact.validity, rel=0.05, abs=0.01)


def test_sparse_centers_survive_the_command_line_and_an_update(tmp_path, out):
    documents, topics = make_documents()
    dump_svmlight_file(documents, topics, path := str(tmp_path / "documents.svm"))
    run_cli_successfully("cluster", path, "-k", 20, "-o", out, "--no-report")
    clusters = get_field_values(read_clustered_rows(out), "cluster").astype(int)
    assert adjusted_rand_score(topics, clusters) == 1
    updated = load(out).update(sparse.hstack([documents, documents[:, :99]], format="csr"))
    assert_array_equal(updated.labels, clusters)
    assert updated.stored_centers.nnz <= 4 * documents.nnz


@pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")
def test_high_m_keeps_dense_centers():
    documents, _ = make_documents()
    assert cluster(documents, 20, m=2, max_iter=1).stored_centers.nnz > 10 * documents.nnz


@pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")
def test_sparse_sample_is_never_made_dense():
    documents, _ = make_documents()
    dense_bytes = 8 * documents.shape[0] * len(np.unique(documents.indices))
    cluster(documents[:50], 2)  # imports the lazy modules
    tracemalloc.start()
    try:
        cluster(documents, 2, m=3, max_iter=2)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < dense_bytes / 2


def test_damaged_binary_row_is_rejected(large_output, tmp_path):
    text = (large_output[0] / "model.json").read_text().replace('"float64": "', '"float64": "?', 1)
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path)


def test_the_center_limit_counts_only_the_sparse_columns_that_occur(monkeypatch):
    points = sparse.hstack([sparse.csr_array((40, 2)), sparse.eye_array(40)], format="csr")
    monkeypatch.setattr(settings, "MAX_CENTER_VALUES", 3 * 40)
    assert fuzzy_kmeans(points, points[:3]).k == 3
    with pytest.raises(InputError, match="4 centers of 40 columns exceed the limit"):
        cluster(points, 4)


def test_dense_centers_past_the_limit_are_refused_before_the_rows_are_read(tmp_path, monkeypatch):
    (path := tmp_path / "points.csv").write_text("x,y\n" + "1,2\n3,4\n" * 200_000 + "5,inf\n")
    monkeypatch.setattr(settings, "MAX_CENTER_VALUES", 5)
    with pytest.raises(InputError, match="3 centers of 2 columns exceed the limit"):
        driver.cluster(path, tmp_path / "out", 3)
