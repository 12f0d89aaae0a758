"""The objective and initial parameters of a fit whose clusters are not spheres."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from softcanopy.algorithms.gaussians import MIN_VARIANCE
from softcanopy.algorithms.objectives.gath_geva import MAX_FULL_COVARIANCE_COLUMNS, GathGeva
from softcanopy.algorithms.objectives.linked_prototypes import (
    LinkedPrototypes,
    get_prototype_fuzziness,
)
from softcanopy.algorithms.objectives.shaped import ShapedObjective
from softcanopy.core.arrays import Floats, to_dense
from softcanopy.core.diagnostics import Choice
from softcanopy.core.settings import DEFAULT_FUZZINESS
from softcanopy.distances.measures import EUCLIDEAN
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.shapes.ellipsoids import EllipsoidCandidate
from softcanopy.tuning.shapes.sample import ShapeSample
from softcanopy.tuning.shapes.search import ConnectedCandidate, ShapeSearch

EXPLICIT_EFFORT = 2  # a requested shape is initialized on this many times the rows
MAX_SEARCHED_K = 64  # the search for better ellipsoids compares all pairs of 2k clusters


@dataclass(frozen=True)
class ShapedStart:
    objective: ShapedObjective[Any, Any]
    parameters: Floats
    k: int


def choose_shaped_start(
    search: ShapeSearch, shape: str, fuzziness: float | None
) -> Decision[ShapedStart | None]:
    """Return the start of the requested shape; for "auto", None unless a shape beats spheres.

    Parameters
    ----------
    search : ShapeSearch
    shape : {"auto", "ellipsoid", "connected"}
    fuzziness : float or None
        The exponent m; None selects the shape's default.
    """
    choices, has_chosen_k = [], bool(search.k_range)
    if shape == "auto":
        candidate, reason = search.choose_candidate()
        start = None if candidate is None else _build_start(search, candidate)
        choices = [Choice("shape", start.objective.shape if start else "sphere", reason, "shape")]
        if start is None:
            return Decision(None, choices)
    else:
        search = replace(search, effort=EXPLICIT_EFFORT)
        k, width = search.centers.shape
        if shape == "connected":
            linked, k, _ = search.build_links(to_dense(search.graph_rows.points))
            start = _build_start(search, ConnectedCandidate(linked, linked.link_prototypes(k)))
        elif search.has_given_centers or width > MAX_FULL_COVARIANCE_COLUMNS or k > MAX_SEARCHED_K:
            start, has_chosen_k = _convert_spheres(search), False
        elif not search.mixture_rows.resolutions.any():  # all rows are equal
            start, has_chosen_k = _convert_spheres(search), False
        else:
            start = _build_start(search, search.build_ellipsoids(exhaustive=True))
    if search.has_given_centers:
        start = _match_centers(start, search.centers)
    is_connected = start.objective.shape == "connected"
    if has_chosen_k:
        reason = "one more ellipsoid would fit no better"
        if is_connected:
            reason = "one more cluster would cut through a dense region"
        choices.append(Choice("k", start.k, reason, "k"))
    if fuzziness is not None:
        return Decision(
            replace(start, objective=replace(start.objective, fuzziness=fuzziness)), choices
        )
    reason = "memberships are then the probabilities of the clusters"
    if is_connected:
        reason = "a row's memberships then come from the prototypes near it"
    return Decision(start, [*choices, Choice("m", start.objective.fuzziness, reason, "m")])


def _build_start(
    search: ShapeSearch, candidate: EllipsoidCandidate | ConnectedCandidate
) -> ShapedStart:
    """Convert `candidate` to the feature space, and add a cluster for each rare sphere."""
    if isinstance(candidate, ConnectedCandidate):
        rows, clusters = search.graph_rows, candidate.prototype_clusters
        prototypes = rows.aggregate_groups(candidate.linked.microclusters).points
        rare_centers = search.centers[rows.rare_mask]
        clusters = np.append(clusters, clusters.max() + 1 + np.arange(len(rare_centers)))
        fuzziness = get_prototype_fuzziness(prototypes.shape[1])
        linked = LinkedPrototypes(fuzziness=fuzziness, prototype_clusters=clusters)
        return ShapedStart(
            linked, np.vstack([to_dense(prototypes), rare_centers]), int(clusters.max()) + 1
        )
    rows, gaussians = search.mixture_rows, candidate.fit.gaussians
    objective, varying = _create_gath_geva(rows), np.flatnonzero(rows.resolutions)
    rare_count = int(rows.rare_mask.sum())
    centers = np.tile(rows.mean, (candidate.fit.k, 1))
    centers[:, varying] += gaussians.centers * rows.unit
    centers = np.vstack([centers, search.centers[rows.rare_mask]])
    covariances = np.stack([*gaussians.covariances, *[gaussians.pooled_covariance] * rare_count])
    factors = np.tile(np.diag(np.sqrt(objective.min_variances)), (len(centers), 1, 1))
    factors[:, varying[:, None], varying] = np.linalg.cholesky(covariances) * rows.unit
    priors = np.append(gaussians.priors, np.full(rare_count, 1 / len(rows)))
    return ShapedStart(objective, objective.pack_parameters(centers, factors, priors), len(centers))


def _match_centers(start: ShapedStart, centers: Floats) -> ShapedStart:
    """Number the clusters so that the total distance to `centers`, in order, is smallest."""
    weights = np.ones(len(start.parameters))
    means, _, _ = start.objective.aggregate_clusters(start.parameters, weights, weights > 0)
    _, order = linear_sum_assignment(PairwiseDistances(EUCLIDEAN, means).compute_distances(centers))
    return ShapedStart(*start.objective.reorder_clusters(start.parameters, order), start.k)


def _convert_spheres(search: ShapeSearch) -> ShapedStart:
    """Return ellipsoids that are equal spheres, so that the first pass assigns the nearest rows."""
    rows, (k, width) = search.graph_rows, search.centers.shape
    objective = _create_gath_geva(rows)
    squared_radius = rows.weights @ rows.find_nearest_centers(search.centers)[1] / len(rows)
    radius = np.sqrt(squared_radius / width + MIN_VARIANCE**0.5 * rows.unit**2)
    sphere = np.eye(width) if width <= MAX_FULL_COVARIANCE_COLUMNS else np.ones(width)
    factors = np.stack([radius * sphere] * k)
    return ShapedStart(objective, objective.pack_parameters(search.centers, factors, np.ones(k)), k)


def _create_gath_geva(rows: ShapeSample) -> GathGeva:
    """A constant column gets the mean variance, so that it affects no row's memberships."""
    steps = rows.resolutions
    min_variances = np.where(steps > 0, steps**2 / 12, rows.unit**2)
    return GathGeva(fuzziness=DEFAULT_FUZZINESS, min_variances=min_variances)
