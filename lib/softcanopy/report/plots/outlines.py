"""The lines that show a cluster's shape on the map: an ellipse, or its linked prototypes."""

import numpy as np

from softcanopy.algorithms.linking import find_spanning_tree
from softcanopy.algorithms.weighted_points import WeightedPoints
from softcanopy.core.arrays import Floats, to_dense
from softcanopy.models.shaped import ConnectedModel, EllipsoidModel
from softcanopy.report.report_data import ReportData

ELLIPSE_DEVIATIONS = 2
ELLIPSE_VERTICES = 49


def compute_outlines(data: ReportData) -> tuple[list[Floats], str]:
    """Return one projected (vertices, 2) path per cluster, and a sentence for the caption.

    A row of NaN breaks a path. Spheres and canopies have no paths.
    """
    model, projection, centers = data.model, data.projection, data.sample.centers
    if isinstance(model, EllipsoidModel):
        paths = [
            projection.transform(center + _compute_ellipse(factor, projection.directions))
            for center, factor in zip(to_dense(centers), model.covariance_factors, strict=True)
        ]
        return paths, f"Each ellipse spans {ELLIPSE_DEVIATIONS} standard deviations. "
    if not isinstance(model, ConnectedModel):
        return [], ""
    prototypes, paths = model.scaled_prototypes, []
    for cluster in range(model.k):
        members = prototypes[model.prototype_clusters == cluster]
        parents, _ = find_spanning_tree(WeightedPoints(members - members[0], np.ones(len(members))))
        ends = projection.transform(members)
        paths.append(np.stack([ends, ends[parents], ends * np.nan], axis=1).reshape(-1, 2))
    return paths, "Lines join the prototypes of each cluster. "


def _compute_ellipse(factor: Floats, directions: Floats) -> Floats:
    """Return the offsets on an ellipsoid that project on its outline along `directions`."""
    factor = factor if factor.ndim == 2 else np.diag(factor)
    basis = np.linalg.qr(factor.T @ directions).Q
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES)
    circle = np.stack([np.cos(angles), np.sin(angles)])[: basis.shape[1]]
    return np.asarray(ELLIPSE_DEVIATIONS * (factor @ basis @ circle).T)
