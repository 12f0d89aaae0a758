import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softcanopy import fuzzy_kmeans
from softcanopy.core import powers
from softcanopy.core.powers import compute_fast_power, compute_power, compute_table_power

FRACTIONAL_EXPONENTS = [1e-15, 0.001, 0.125, 0.5, 1 + 1e-9, 2 - 1e-9, 1 / 0.37, 7.5, 33.3, 63.9]


def make_ratios(exponent):
    """Return values up to 1 whose powers are normal floats."""
    rng = np.random.default_rng(0)
    tiny = 10 ** -rng.uniform(0, 280 / max(exponent, 1), 40_000)
    return np.stack([rng.uniform(0.01, 1, 40_000), tiny, 1 - rng.random(40_000) ** 8 / 2])


@pytest.mark.parametrize("exponent", [1, 2, 3, 5, 1 / (1.1 - 1), 64, 100, *FRACTIONAL_EXPONENTS])
@pytest.mark.parametrize("power_function", [compute_power, compute_fast_power])
def test_powers_match_numpy(power_function, exponent):
    values = make_ratios(exponent)
    assert_allclose(power_function(values, exponent), values**exponent, rtol=1e-12)


@pytest.mark.parametrize("exponent", FRACTIONAL_EXPONENTS)
@pytest.mark.parametrize("order", "CF")
def test_table_powers_match_numpy(exponent, order):
    values = np.asarray(make_ratios(exponent), order=order)
    assert_allclose(compute_table_power(values, exponent), values**exponent, rtol=5e-14)


@pytest.mark.parametrize("exponent", FRACTIONAL_EXPONENTS)
def test_table_preserves_zero_one_infinity_and_nan(exponent):
    values = np.array([0, -0.0, 1, np.inf, np.nan, -np.nan])
    assert_array_equal(compute_table_power(values, exponent), values)


def test_power_method_does_not_change_a_fit(monkeypatch):
    points = np.random.default_rng(0).normal(size=(9000, 3))
    models = []
    for scalar in (False, True):
        monkeypatch.setattr(powers, "_is_exp2_scalar", lambda scalar=scalar: scalar)
        models.append(fuzzy_kmeans(points, points[:6], m=1.37, max_iter=5, accelerate=False))
    assert_allclose(models[0].centers, models[1].centers, atol=1e-12)
    assert_array_equal(models[0].predict(points), models[1].predict(points))


@pytest.mark.parametrize("exponent", FRACTIONAL_EXPONENTS)
def test_float32_table_powers_match_numpy(exponent):
    values = np.random.default_rng(0).uniform(0.3, 1, 10_000).astype(np.float32)
    actual = compute_table_power(values, exponent)
    assert actual.dtype == np.float32
    assert_allclose(actual, values.astype(float) ** exponent, rtol=1e-5)
