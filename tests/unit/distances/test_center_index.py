"""Searches that skip centers give the results of comparing every point with every center."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from softcanopy.algorithms.objectives.fuzzy_cmeans import FuzzyCMeans
from softcanopy.core.blocks import Block
from softcanopy.core.labels import split_indices
from softcanopy.distances import center_index
from softcanopy.distances.center_bounds import iter_group_bounds
from softcanopy.distances.center_index import CenterIndex, group_centers
from softcanopy.distances.measures import EUCLIDEAN, get_measure
from softcanopy.distances.nearest import find_exact_nearest
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.models.nearest_scorer import build_membership_scorer
from softcanopy.models.scoring import Scorer
from softcanopy.preprocessing.feature_space import FeatureSpace

CENTER_COUNT, ROW_COUNT = 1200, 700
GEOMETRIES = [
    "plane",
    "topics",
    "spectrum",
    "offset",
    "constant",
    "tiny",
    "huge",
    "remote",
    "lattice",
]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Use a bound for any number of rows, in several batches."""
    monkeypatch.setattr(center_index, "GROUP_COST", 0)
    monkeypatch.setattr(center_index, "MIN_SELECTED_CENTERS", 0)
    monkeypatch.setattr(center_index, "MAX_BATCH_ROWS", 300)


def make_points_and_centers(geometry):
    random, count = np.random.default_rng(0), ROW_COUNT + CENTER_COUNT
    noise = random.normal(size=(count, 48))
    spectrum = noise * np.arange(1, 49) ** -1.5
    rows = {
        "plane": noise[:, :2],
        "topics": 3 * random.normal(size=(40, 48))[np.arange(count) % 40] + noise,
        "spectrum": spectrum,
        "offset": spectrum + 1e8,
        "constant": np.column_stack([spectrum, np.full(count, 1e100)]),
        "tiny": spectrum * 1e-30,
        "huge": spectrum * 1e30,
        "remote": spectrum + 1e4 * (np.arange(count)[:, None] % 3),
        "lattice": random.integers(20, size=(count, 2)).astype(float),  # with many exact ties
    }[geometry]
    return rows[:ROW_COUNT], rows[ROW_COUNT:]


def build_index(centers, measure=EUCLIDEAN):
    return CenterIndex(PairwiseDistances(measure, centers, dtype=np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("geometry", ["plane", "topics", "spectrum", "offset", "remote"])
def test_no_bound_exceeds_the_distance_to_its_group(geometry, dtype):
    points, centers = make_points_and_centers(geometry)
    points = np.vstack([points, centers])
    groups = sorted(split_indices(group_centers(centers, 300)), key=len, reverse=True)
    squared = cdist(centers, points, "sqeuclidean")
    expected = np.stack([squared[indices].min(axis=0) for indices in groups])
    bounds = list(iter_group_bounds(centers, groups, np.dtype(dtype)))
    assert len(bounds) == (1 if geometry == "plane" else 2)
    for bound in bounds:
        assert (bound.compute_bounds(points)[0] <= expected).all()


@pytest.mark.parametrize("geometry", ["plane", "topics", "spectrum"])
def test_tiles_hold_each_close_pair_once_and_skip_most_others(geometry):
    points, centers = make_points_and_centers(geometry)
    counts = np.zeros((ROW_COUNT, CENTER_COUNT), dtype=int)
    for section, rows, tile in build_index(centers).iter_tiles(points, max_ratio=1.2):
        assert_array_equal(tile, points[rows])
        counts[np.ix_(rows, section.center_indices)] += 1
    distances = cdist(points, centers)
    assert counts[distances <= 1.2 * distances.min(axis=1, keepdims=True)].all()
    assert counts.max() == 1
    assert counts.mean() < 0.25


def test_a_selected_section_holds_the_close_centers_of_all_points():
    points, centers = make_points_and_centers("plane")
    points = points[np.linalg.norm(points - 1, axis=1) < 0.4]
    section = build_index(centers).select_section(points, max_ratio=3)
    distances = cdist(points, centers)
    close_mask = (distances <= 3 * distances.min(axis=1, keepdims=True)).any(axis=0)
    assert set(np.flatnonzero(close_mask)) <= set(section.center_indices)
    assert len(section.center_indices) < CENTER_COUNT / 2


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_nearest_centers_match_scipy(geometry):
    points, centers = make_points_and_centers(geometry)
    labels, _ = find_exact_nearest(build_index(centers), points)
    assert_array_equal(labels, cdist(points, centers).argmin(axis=1))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_excluding_each_center_finds_its_neighbor(geometry):
    _, centers = make_points_and_centers(geometry)
    labels, _ = find_exact_nearest(build_index(centers), centers, excluded=np.arange(CENTER_COUNT))
    expected = cdist(centers, centers) + np.diag(np.full(CENTER_COUNT, np.inf))
    assert_array_equal(labels, expected.argmin(axis=1))


@pytest.mark.parametrize("measure", ["euclidean", "squared-euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("geometry", ["topics", "spectrum", "lattice"])
def test_scores_match_those_from_all_centers_at_once(geometry, measure):
    points, centers = make_points_and_centers(geometry)
    if (geometry, measure) == ("lattice", "cosine"):  # rounding decides between parallel centers
        centers += np.random.default_rng(1).normal(0, 0.1, centers.shape)
    points[1], points[2, 0], points[3], points[4] = np.nan, np.nan, 0, centers[5]
    points[5] *= 1e25
    if measure == "cosine":
        points[2, 0] = 1
    space, block = FeatureSpace(get_measure(measure)), Block(points)
    scorer = Scorer(space, FuzzyCMeans(1.0625), centers, CENTER_COUNT)
    actual, expected = build_membership_scorer(scorer).score_block(block), scorer.score_block(block)
    assert_array_equal(actual.clusters, expected.clusters)
    assert_allclose(actual.best_memberships, expected.best_memberships, rtol=1e-7)
    assert_allclose(actual.distances, expected.distances, rtol=1e-7)
    labels, _ = find_exact_nearest(build_index(centers, space.measure), points)
    assert_array_equal(labels, expected.clusters)
