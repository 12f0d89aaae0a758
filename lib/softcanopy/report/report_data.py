"""The data that all report sections share: the model, its scored sample and the colors."""

from dataclasses import dataclass

import numpy as np

from softcanopy.core.arrays import Floats, Ints
from softcanopy.core.formatting import format_count
from softcanopy.models.base import Model
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.models.scoring import Selection
from softcanopy.report.cluster_sizes import find_largest_clusters, get_sizes
from softcanopy.report.column_order import ColumnOrder
from softcanopy.report.feature_statistics import FeatureStatistics, Vocabulary
from softcanopy.report.markup import Html, render_tag
from softcanopy.report.projection import Projection
from softcanopy.report.scored_sample import ScoredSample

# Mid-tones that are visible on white and on black. The first three are color-blind safe.
PALETTE = (
    "#2b83d6 #f08c1a #17a884 #d9467e #9467d8 #a5733f #4cc3e6 #a9b020 #e2483a #7d8b9c "
    "#f29ac4 #4f9a2e #5c62e0 #e6c12e #c24fc9 #1d8794 #f5a481 #7fd08b #b3a6f0 #b0525a"
).split()


@dataclass(frozen=True)
class ReportData:
    model: Model
    sample: ScoredSample
    columns: FeatureStatistics
    projection: Projection
    colors: list[str]
    column_order: ColumnOrder
    min_membership: float  # of the rows in the profile panels

    @classmethod
    def from_model(
        cls, model: Model, vocabulary: Vocabulary | None = None, threshold: float = 0
    ) -> ReportData:
        Selection(threshold=threshold)  # validates it
        sample = ScoredSample.from_model(model)
        columns = FeatureStatistics.from_model(model, sample, vocabulary)
        projection = Projection.from_sample(sample, columns)
        colors, order = _assign_colors(projection.centers), ColumnOrder.from_model(model, sample)
        return cls(model, sample, columns, projection, colors, order, threshold)

    @property
    def is_fuzzy(self) -> bool:
        return isinstance(self.model, FuzzyModel)

    @property
    def noun(self) -> str:
        return "cluster" if self.is_fuzzy else "canopy"

    @property
    def nouns(self) -> str:
        return "clusters" if self.is_fuzzy else "canopies"

    @property
    def sizes(self) -> Floats:
        return get_sizes(self.model).astype(float)

    @property
    def sample_description(self) -> str:
        """A phrase for the rows that the plots show."""
        count = self.sample.points.shape[0]
        noun = "clustered row" if self.sample.is_complete else "sampled row"
        return f"the {format_count(count, noun)}"

    def find_largest_clusters(self, max_count: int) -> Ints:
        return find_largest_clusters(self.sizes, max_count)

    def format_truncation_suffix(self, max_count: int) -> str:
        """Return the heading suffix for a list that is limited to `max_count` clusters."""
        return (
            f" (the {max_count:,} largest of {self.model.k:,})" if self.model.k > max_count else ""
        )

    def render_badge(self, cluster: int) -> Html:
        return render_tag(
            "span", str(cluster), css_class="badge", style=f"--color:{self.colors[cluster]}"
        )


def _assign_colors(centers: Floats) -> list[str]:
    """Give each cluster the color whose nearest earlier use is farthest away on the map."""
    x, y = (centers / np.where(np.ptp(centers, axis=0) > 0, np.ptp(centers, axis=0), 1)).T
    nearest_distances = np.full((len(PALETTE), len(centers)), np.inf)
    colors = []
    for cluster in range(len(centers)):
        color_index = nearest_distances[:, cluster].argmax()
        distances = np.abs(x - x[cluster]) + np.abs(y - y[cluster])
        np.minimum(nearest_distances[color_index], distances, out=nearest_distances[color_index])
        colors.append(PALETTE[color_index])
    return colors
