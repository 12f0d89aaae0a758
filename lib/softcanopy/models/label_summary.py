"""Each cluster's most typical rows, and its row counts by label and by category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, Self

import numpy as np

from softcanopy.core.arrays import Floats, Ints

TYPICAL_ROWS_PER_CLUSTER = 3
MAX_TABULATED_VALUES = 30  # a label with more values identifies rows, and is not tabulated
MAX_LABEL_LENGTH = 300  # characters

type Crosstab = dict[str, list[int]]  # a column's value -> its number of rows in each cluster
type TypicalRow = tuple[int, float, int, str]  # cluster, distance, row number from 1, label


@dataclass(frozen=True)
class LabelSummary:
    """A mergeable summary of rows; the result does not depend on how the rows are split."""

    label_column: str = ""
    typical_rows: Sequence[TypicalRow] = ()  # sorted
    crosstabs: dict[str, Crosstab | None] = field(default_factory=dict)  # None: too many values

    def __add__(self, other: Self) -> Self:
        groups = groupby(sorted([*self.typical_rows, *other.typical_rows]), lambda row: row[0])
        typical_rows = [row for _, rows in groups for row in islice(rows, TYPICAL_ROWS_PER_CLUSTER)]
        crosstabs = self.crosstabs | other.crosstabs
        for column in self.crosstabs.keys() & other.crosstabs.keys():
            crosstabs[column] = _add_crosstabs(self.crosstabs[column], other.crosstabs[column])
        return type(self)(self.label_column or other.label_column, typical_rows, crosstabs)

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label_column,
            "typical": [
                {"cluster": cluster, "distance": distance, "row": row, "label": label}
                for cluster, distance, row, label in self.typical_rows
            ],
            "crosstabs": self.crosstabs,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Format 1 has none of the keys."""
        rows = stored.get("typical", [])
        typical_rows = [(r["cluster"], r["distance"], r["row"], r["label"]) for r in rows]
        return cls(stored.get("label", ""), typical_rows, stored.get("crosstabs", {}))


def find_typical_rows(clusters: Ints, distances: Floats) -> Ints:
    """Return the indices of the rows nearest each center, by cluster and then by distance."""
    order = np.lexsort((distances, clusters))
    ranks = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
    return order[(ranks < TYPICAL_ROWS_PER_CLUSTER) & (clusters[order] >= 0)]


def count_codes(values: Sequence[str], codes: Ints, clusters: Ints, k: int) -> Crosstab:
    """Count the rows by value and cluster; a code or a cluster of -1 is not counted."""
    cells = (codes * k + clusters)[(codes >= 0) & (clusters >= 0)]
    counts = np.bincount(cells, minlength=len(values) * k).reshape(-1, k)
    return dict(zip(values, counts.tolist(), strict=True))


def _add_crosstabs(left: Crosstab | None, right: Crosstab | None) -> Crosstab | None:
    if left is None or right is None or len(left | right) > MAX_TABULATED_VALUES:
        return None
    shared = {value: np.add(left[value], right[value]).tolist() for value in left.keys() & right}
    return left | right | shared
