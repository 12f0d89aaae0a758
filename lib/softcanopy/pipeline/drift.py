"""Comparing the assignment of new rows with that of the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softcanopy.core.arrays import Floats, divide_safely
from softcanopy.models.base import Model
from softcanopy.pipeline.evaluate import ClusterSizes

MAX_MOVED_SHARE = 0.25  # the total variation distance between the two sets of cluster shares
MAX_OUTLIER_INCREASE = 0.05
STANDARD_ERRORS = 3  # a smaller difference is attributed to sampling


@dataclass(frozen=True)
class DriftReport:
    """The shares of rows by cluster and of outliers, for new rows and for the training rows.

    `training_outlier_share` is None for a model that has no outlier distance.
    """

    row_count: int
    outlier_count: int
    shares: Floats
    training_shares: Floats
    training_outlier_share: float | None

    @classmethod
    def from_sizes(cls, sizes: ClusterSizes, model: Model) -> DriftReport:
        shares = divide_safely(sizes.sizes, sizes.sizes.sum())
        training_outlier_share = model.outlier_count / max(model.rows, 1)
        return cls(
            sizes.row_count,
            sizes.outlier_count,
            shares,
            model.cluster_shares,
            training_outlier_share if np.isfinite(model.outlier_distance) else None,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "shares": self.shares.tolist(),
            "training_shares": self.training_shares.tolist(),
            "outlier_count": self.outlier_count,
            "outlier_share": self.outlier_share,
            "training_outlier_share": self.training_outlier_share,
            "warnings": self.warnings,
        }

    @property
    def outlier_share(self) -> float:
        return self.outlier_count / self.row_count

    @property
    def warnings(self) -> list[str]:
        findings = []
        max_share = (self.training_outlier_share or 0) + MAX_OUTLIER_INCREASE
        if self.outlier_share > max_share + STANDARD_ERRORS * (max_share / self.row_count) ** 0.5:
            findings.append(
                f"{self.outlier_share:.1%} of the rows are outliers, against "
                f"{self.training_outlier_share or 0:.1%} in training"
            )
        differences = self.shares - self.training_shares
        errors = np.sqrt(self.training_shares * (1 - self.training_shares) / self.row_count)
        if np.maximum(differences - STANDARD_ERRORS * errors, 0).sum() > MAX_MOVED_SHARE:
            cluster = int(differences.argmax())
            findings.append(
                f"cluster {cluster} has {self.shares[cluster]:.1%} of the rows, against "
                f"{self.training_shares[cluster]:.1%} in training"
            )
        advice = "check that the columns have the same units and meaning as in training"
        message = f"the rows differ widely from the model's data: {'; '.join(findings)}; {advice}"
        return [message] if findings else []
