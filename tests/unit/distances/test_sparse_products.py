"""Products with sparse centers equal the dense products, however their columns are divided."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from softcanopy.distances.sparse_products import SparseCenterMatrix


def make_word_counts(row_count, width, row_length, skew, seed):
    random = np.random.default_rng(seed)
    columns = (width * random.random(row_count * row_length) ** skew).astype(int)
    rows = np.arange(row_count).repeat(row_length)
    return sparse.csr_array((random.random(len(rows)), (rows, columns)), shape=(row_count, width))


@pytest.mark.parametrize("width", [50, 30_000])
@pytest.mark.parametrize("row_length", [1, 40, 2000])
@pytest.mark.parametrize("skew", [1, 12])
def test_products_match_dense_arrays(width, row_length, skew):
    centers = make_word_counts(60, width, row_length, skew, seed=0)
    points = make_word_counts(35, width, row_length, skew, seed=1)
    actual = SparseCenterMatrix(centers).multiply_points(points)
    assert_allclose(actual, points.toarray() @ centers.toarray().T, rtol=1e-12)
