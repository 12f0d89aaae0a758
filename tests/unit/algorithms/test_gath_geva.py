import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from helpers.shapes import make_ellipsoids
from softcanopy.algorithms import gaussians
from softcanopy.algorithms.objectives.gath_geva import GathGeva
from softcanopy.core.blocks import Block

PRIORS = np.array([0.2, 0.3, 0.5])


class Case:
    """Three ellipsoids at their true parameters; above 64 columns they are diagonal."""

    def __init__(self, width, missing_share=0.0, fuzziness=2.0):
        self.points, _, self.centers, factors = make_ellipsoids(120, width, 3, spread=0.3)
        self.covariances = factors @ factors.mT
        if width > 64:
            factors = np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))
            self.covariances = factors[:, :, None] ** 2 * np.eye(width)
        self.points[:, 1:][np.random.default_rng(1).random((120, width - 1)) < missing_share] = (
            np.nan
        )
        self.objective = GathGeva(fuzziness=fuzziness, min_variances=np.zeros(width))
        self.parameters = self.objective.pack_parameters(self.centers, factors, PRIORS)
        self.kernel = self.objective.build_kernel(self.parameters)

    def compute_log_densities(self):
        return np.log(PRIORS) + [
            [
                multivariate_normal(center[mask], covariance[mask][:, mask]).logpdf(row[mask])
                for center, covariance in zip(self.centers, self.covariances, strict=True)
            ]
            for row, mask in zip(self.points, ~np.isnan(self.points), strict=True)
        ]

    def run_step(self, block):
        statistics = self.objective.compute_statistics(self.kernel, block)
        return self.objective.update_parameters(self.parameters, statistics)


@pytest.fixture
def unregularized(monkeypatch):
    monkeypatch.setattr(gaussians, "PRIOR_ROWS_PER_COLUMN", 0)
    monkeypatch.setattr(gaussians, "RIDGE", 0)


@pytest.mark.parametrize("fuzziness", [2.0, 1.5])
@pytest.mark.parametrize(("width", "missing_share"), [(1, 0), (5, 0), (5, 0.4), (65, 0.2)])
def test_memberships_and_objective_follow_scipy_densities(width, missing_share, fuzziness):
    case = Case(width, missing_share, fuzziness)
    expected, block = case.compute_log_densities(), Block(case.points)
    memberships = case.objective.compute_memberships(case.kernel, block)
    assert_allclose(
        memberships.to_matrix().T, softmax(expected / (fuzziness - 1), axis=1), atol=1e-7
    )
    objective = case.objective.compute_statistics(case.kernel, block).objective
    assert objective == pytest.approx(-logsumexp(expected, axis=1).sum())


def test_distances_are_mahalanobis_distances():
    case = Case(4)
    deviations = case.points[:, None] - case.centers
    squared = np.vecdot(deviations, np.matvec(np.linalg.inv(case.covariances), deviations))
    assert_allclose(case.kernel.compute_distances(case.points), np.sqrt(squared), rtol=1e-7)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("width", [4, 65])
def test_a_step_is_a_step_of_scikit_learns_gaussian_mixture(width, unregularized):
    case, is_full = Case(width), width <= 64
    precisions = np.linalg.inv(case.covariances)
    expected = GaussianMixture(
        3,
        covariance_type="full" if is_full else "diag",
        reg_covar=0,
        max_iter=1,
        weights_init=PRIORS,
        means_init=case.centers,
        precisions_init=precisions if is_full else precisions.diagonal(axis1=1, axis2=2),
    ).fit(case.points)
    centers, factors, priors = case.objective.unpack_parameters(case.run_step(Block(case.points)))
    assert_allclose(centers, expected.means_, atol=1e-8)
    assert_allclose(
        factors @ factors.mT if is_full else factors**2, expected.covariances_, atol=1e-8
    )
    assert_allclose(priors, expected.weights_, atol=1e-8)


@pytest.mark.parametrize("width", [4, 65])
def test_steps_with_missing_values_never_raise_the_objective(width, unregularized):
    case, objectives = Case(width, 0.3), []
    for _ in range(6):
        objectives.append(
            case.objective.compute_statistics(case.kernel, Block(case.points)).objective
        )
        case.parameters = case.run_step(Block(case.points))
        case.kernel = case.objective.build_kernel(case.parameters)
    assert (np.diff(objectives) < 0).all()


@pytest.mark.parametrize("width", [4, 65])
def test_statistics_of_any_split_merge_to_the_same_step(width):
    case = Case(width, 0.2)
    first, second = (
        case.objective.compute_statistics(case.kernel, Block(part))
        for part in np.split(case.points, [37])
    )
    merged = case.objective.update_parameters(case.parameters, first.merge(second))
    assert_allclose(merged, case.run_step(Block(case.points)), atol=1e-10)


def test_integer_weights_equal_repeated_rows():
    case, counts = Case(4, 0.2), np.arange(120) % 4
    weighted = case.run_step(Block(case.points, counts.astype(float)))
    assert_allclose(weighted, case.run_step(Block(case.points.repeat(counts, axis=0))), atol=1e-10)
