"""The choice of the distance measure."""

from softcanopy.core.diagnostics import Choice
from softcanopy.core.schema import Schema
from softcanopy.distances.measures import EUCLIDEAN, Measure, get_measure
from softcanopy.preprocessing.profile import DataProfile
from softcanopy.tuning.decision import Decision


def choose_measure(profile: DataProfile, schema: Schema) -> Decision[Measure]:
    """Choose cosine distance for sparse non-negative input other than Mahout's, else Euclidean."""
    if not profile.sparse or schema.mahout or (profile.statistics.minimum < 0).any():
        return Decision(EUCLIDEAN)
    reason = "sparse non-negative rows, such as word counts, would otherwise be grouped by length"
    return Decision(get_measure("cosine"), [Choice("measure", "cosine", reason, "measure")])
