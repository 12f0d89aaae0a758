import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.datasets import load_sample_image, make_moons
from sklearn.metrics import adjusted_rand_score

from helpers.paths import IRIS, PENGUINS, get_shared_path
from helpers.points import make_blobs
from helpers.shapes import make_ellipsoids, make_rings
from softcanopy import cluster

pytestmark = pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")


@pytest.mark.parametrize(
    ("width", "k", "spread", "parallel"),
    [(2, 3, 1.5, False), (3, 5, 1.0, True), (8, 4, 0.3, False), (16, 3, 0.3, True)],
)
def test_tilted_ellipsoids_come_close_to_the_bayes_classifier(width, k, spread, parallel):
    points, labels, centers, factors = make_ellipsoids(4000, width, k, spread, 5, parallel)
    densities = [
        multivariate_normal(c, f @ f.T).logpdf(points)
        for c, f in zip(centers, factors, strict=True)
    ]
    model = cluster(points, k)
    assert model.shape == "ellipsoid"
    optimum = adjusted_rand_score(labels, np.argmax(densities, axis=0))
    assert adjusted_rand_score(labels, model.labels) >= optimum - 0.02


@pytest.mark.parametrize("seed", range(3))
def test_parallel_clusters_that_spheres_slice_get_ellipsoids(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=1500)
    points = rng.normal(size=(1500, 2)) * [6, 0.4] + labels[:, None] * [0, 3]
    model = cluster(points @ np.array([[0.8, 0.6], [-0.6, 0.8]]), 3)
    assert model.shape == "ellipsoid"
    assert adjusted_rand_score(labels, model.labels) > 0.99


@pytest.mark.parametrize("seed", [9, 13, 17])
def test_crossing_clusters_get_ellipsoids(seed):
    scales = np.repeat([[5, 0.3], [0.3, 5]], 300, axis=0)
    points = np.random.default_rng(seed).normal(size=(600, 2)) * scales
    assert cluster(points, 2).shape == "ellipsoid"


def test_k_and_ellipsoids_are_chosen_together():
    model = cluster(make_ellipsoids(3000, 4, 5, 0.7)[0])
    assert (model.shape, model.k) == ("ellipsoid", 5)
    assert [choice.value for choice in model.notes.choices if choice.name == "k"] == [5]


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("data", [make_rings(1200), make_moons(800, noise=0.06, random_state=0)])
def test_curved_clusters_are_connected(data, k):
    model = cluster(data[0], k)
    assert model.shape == "connected"
    assert adjusted_rand_score(data[1], model.labels) == 1
    assert model.notes.warnings == []


def test_a_range_restricts_the_k_of_every_shape():
    assert 3 <= cluster(make_rings(1200)[0], (3, 5), shape="connected").k <= 5


@pytest.mark.parametrize(("path", "minimum"), [(IRIS, 0.90), (PENGUINS, 0.94)])
def test_ellipsoids_find_the_species(path, minimum):
    frame = pd.read_csv(path).drop(columns="year", errors="ignore")
    labels = cluster(frame, 3).labels
    assert adjusted_rand_score(frame["species"][labels >= 0], labels[labels >= 0]) >= minimum


RNG = np.random.default_rng(0)
SPHERICAL_DATA = {
    "pixels": load_sample_image("china.jpg").reshape(-1, 3)[::67],
    "uniform": RNG.random((1500, 2)),
    "one tilted Gaussian": RNG.normal(size=(1500, 3)) @ RNG.normal(size=(3, 3)),
    "spending": RNG.lognormal(size=(1500, 4)),
    "counts": np.column_stack([RNG.poisson(2, 1500), RNG.normal(size=(1500, 2))]),
    "overlapping round blobs": make_blobs(1500, 2, 5, spread=1.5)[0],
    "unit vectors": RNG.dirichlet(np.ones(40), 800) ** 0.5,
}


@pytest.mark.parametrize("k", [5, None])
@pytest.mark.parametrize("name", SPHERICAL_DATA)
def test_continuous_or_round_data_keep_spheres(name, k):
    assert cluster(SPHERICAL_DATA[name], k).shape == "sphere"


@pytest.mark.parametrize("k", [3, 5, 6, None])
def test_customers_keep_spheres(k):
    assert (
        cluster(pd.read_csv(get_shared_path("data/messy/Mall_Customers.csv")), k).shape == "sphere"
    )


def test_the_choice_of_spheres_changes_nothing():
    points, _ = make_blobs(1000, 3, 4)
    model = cluster(points, 4)
    assert np.array_equal(model.centers, cluster(points, 4, shape="sphere").centers)
    assert "sphere" in [choice.value for choice in model.notes.choices if choice.flag == "shape="]


@pytest.mark.parametrize("option", [{"m": 2}, {"measure": "euclidean"}])
def test_m_or_a_measure_selects_spheres(option):
    assert cluster(make_rings(400)[0], 2, **option).shape == "sphere"
