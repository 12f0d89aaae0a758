"""The sample of the training data that is stored beside a model, for the report."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softcanopy.core.arrays import Points
from softcanopy.models.json_arrays import decode_rows, encode_rows
from softcanopy.models.label_summary import LabelSummary
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.preprocessing.profile import DataProfile

DATA_SAMPLE_FILE = "_digest.json"
FORMAT = 1
MAX_ROWS = 5000
MAX_VALUES = 100_000
MIN_ROWS = 300
MAX_WIDE_VALUES = 2_000_000  # lowers MIN_ROWS for very wide rows, down to MIN_WIDE_ROWS
MIN_WIDE_ROWS = 20


@dataclass(frozen=True)
class AmbiguousRow:
    """A row whose best membership is among the lowest."""

    row: int  # from 1, as in clusteredPoints
    clusters: tuple[int, ...]  # the two with the highest memberships
    memberships: tuple[float, ...]
    label: str = ""


@dataclass(frozen=True)
class DataSample:
    """Arrays are in the input's columns and units, and sparse if the input was."""

    points: Points
    mean: Points  # (1, features), over all the rows
    deviation: Points
    ambiguous_rows: list[AmbiguousRow]
    label_summary: LabelSummary

    @classmethod
    def from_profile(
        cls, profile: DataProfile, ambiguous_rows: list[AmbiguousRow], label_summary: LabelSummary
    ) -> DataSample:
        sample, statistics = profile.sample, profile.statistics
        values_per_row = max(sample.points.size / sample.row_count, 1)
        min_rows = np.clip(MAX_WIDE_VALUES // values_per_row, MIN_WIDE_ROWS, MIN_ROWS)
        size = int(np.clip(MAX_VALUES // values_per_row, min_rows, MAX_ROWS))
        indices = (
            np.linspace(0, sample.row_count - 1, min(size, sample.row_count)).round().astype(int)
        )
        expand = FeatureSpace.from_profile(profile).inverse_transform
        return cls(
            sample.points[indices],
            expand(statistics.mean[None]),
            expand(statistics.std[None]),
            ambiguous_rows,
            label_summary,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "sample": encode_rows(self.points),
            "mean": encode_rows(self.mean),
            "deviation": encode_rows(self.deviation),
            "ambiguous": [
                {
                    "row": r.row,
                    "clusters": r.clusters,
                    "memberships": r.memberships,
                    "label": r.label,
                }
                for r in self.ambiguous_rows
            ],
            **self.label_summary.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], width: int) -> DataSample:
        sample, mean, deviation = (
            decode_rows(stored[n], width) for n in ("sample", "mean", "deviation")
        )
        ambiguous_rows = [
            AmbiguousRow(r["row"], tuple(r["clusters"]), tuple(r["memberships"]), r["label"])
            for r in stored["ambiguous"]
        ]
        return cls(sample, mean, deviation, ambiguous_rows, LabelSummary.from_json(stored))
