"""Feature names, and the z-score of each center in each feature."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from softcanopy.core.arrays import Floats, Ints, Points, divide_safely, is_sparse, to_dense
from softcanopy.errors import InputError
from softcanopy.models.base import Model
from softcanopy.preprocessing.transforms import Scaling
from softcanopy.report.markup import format_number, truncate_label
from softcanopy.report.scored_sample import ScoredSample

# The terms in column order, or each term's 0-based index, as scikit-learn's vectorizers give them.
type Vocabulary = Iterable[str] | Mapping[str, int]

MIN_Z_SCORE = 0.2  # standard deviations


@dataclass(frozen=True)
class FeatureStatistics:
    """Per-column statistics in the input's units, indexed like the columns of the sample."""

    names: Mapping[int, str]  # by input column index
    indices: Ints | None  # input column indices, for sparse input
    centers: Points
    mean: Floats
    deviation: Floats

    @classmethod
    def from_model(
        cls, model: Model, sample: ScoredSample, vocabulary: Vocabulary | None = None
    ) -> FeatureStatistics:
        select_columns, data_sample = (
            replace(sample.space, scaling=Scaling()).transform,
            model.data_sample,
        )
        centers = select_columns(model.stored_centers)
        if data_sample and model.space.scaling.method != "rows":
            mean, deviation = (
                to_dense(select_columns(row))[0]
                for row in (data_sample.mean, data_sample.deviation)
            )
        else:
            mean, deviation = _combine_moments(centers, select_columns(model.radii), model.counts)
        names = (
            dict(enumerate(model.features))
            if vocabulary is None
            else index_terms(vocabulary, model)
        )
        return cls(names, sample.space.columns, centers, mean, deviation)

    @property
    def has_terms(self) -> bool:
        return self.indices is not None and bool(self.names)

    def get_name(self, column: int, max_length: int = 60) -> str:
        index = column if self.indices is None else int(self.indices[column])
        return truncate_label(self.names.get(index, f"column {index}"), max_length)

    def format_value(self, column: int, value: float) -> str:
        return format_number(value, self.deviation[column])

    def compute_z_scores(self, values: Floats, columns: Ints) -> Floats:
        """Return the number of standard deviations by which `values` exceed the column means."""
        return divide_safely(values - self.mean[columns], self.deviation[columns])

    def describe_cluster(self, cluster: int, max_count: int) -> list[str]:
        """Return the top terms, or else the distinctive features with their values, as text."""
        if self.has_terms:
            return self.find_top_terms(cluster, max_count)
        return [
            f"{self.get_name(column)} {self.format_value(column, value)} "
            f"(mean {self.format_value(column, self.mean[column])})"
            for column, value in self.find_distinctive_features(cluster, max_count)
        ]

    def find_top_terms(self, cluster: int, max_count: int) -> list[str]:
        """Return the names of the columns in which the center exceeds the mean by the most."""
        excess = to_dense(self.centers[[cluster]])[0] - self.mean
        order = np.argsort(-excess, kind="stable")[:max_count]
        return [self.get_name(column) for column in order if excess[column] > 0]

    def find_distinctive_features(self, cluster: int, max_count: int) -> list[tuple[int, float]]:
        """Return up to `max_count` (column, center value) pairs by descending absolute z-score."""
        if is_sparse(self.centers):
            entries = slice(*self.centers.indptr[cluster : cluster + 2])
            columns, values = self.centers.indices[entries], self.centers.data[entries]
        else:
            columns, values = np.arange(len(self.mean)), self.centers[cluster]
        z_scores = np.abs(self.compute_z_scores(values, columns))
        order = np.argsort(-z_scores, kind="stable")[:max_count]
        # Individual sparse columns have small z-scores, so no minimum applies.
        min_z_score = 0 if is_sparse(self.centers) else MIN_Z_SCORE
        return [(int(columns[i]), float(values[i])) for i in order if z_scores[i] > min_z_score]


def index_terms(vocabulary: Vocabulary, model: Model) -> dict[int, str]:
    """Return the terms by the model's column index, which starts at 1 for a 1-based file."""
    if not model.space.sparse:
        raise InputError("`vocabulary=` names the columns of sparse input, and this model is dense")
    pairs = vocabulary.items() if isinstance(vocabulary, Mapping) else zip(vocabulary, count())
    terms = {index + model.one_based: str(term) for term, index in pairs}
    if (column_count := model.space.width - model.one_based) > len(terms):
        raise InputError(
            f"`vocabulary=` has {len(terms):,} terms and the input {column_count:,} columns; "
            "give one term for each column, in column order"
        )
    return terms


def _combine_moments(centers: Points, radii: Points, counts: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, pooled from the clusters' moments."""
    proportions = counts / counts.sum()
    mean = proportions @ centers
    between_variance = (
        proportions @ centers**2 - mean**2
        if is_sparse(centers)
        else proportions @ (centers - mean) ** 2
    )
    return mean, np.sqrt(np.maximum(between_variance, 0) + proportions @ radii**2)
