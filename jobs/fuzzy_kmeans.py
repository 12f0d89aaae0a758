"""One iteration of fuzzy k-means as one map, combine and reduce step.

python jobs/fuzzy_kmeans.py --clusters centers.csv points.csv
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from softcanopy.algorithms.convergence import ConvergenceRule
from softcanopy.algorithms.objectives.fuzzy_cmeans import SufficientStatistics
from softcanopy.algorithms.objectives.mahout import MahoutFuzzyKMeans, build_fuzzy_objective
from softcanopy.algorithms.scans import FuzzyScan
from softcanopy.core.arrays import to_dense
from softcanopy.core.schema import Schema
from softcanopy.core.settings import DEFAULT_FUZZINESS, FuzzySettings
from softcanopy.errors import InputError
from softcanopy.jobs.read_options import build_read_options
from softcanopy.jobs.script import ScriptJob
from softcanopy.jobs.tasks.base import Pairs
from softcanopy.models.cluster_lines import format_cluster_lines
from softcanopy.preprocessing.feature_space import FeatureSpace
lazy from softcanopy.jobs.artifacts.initial_clusters import (
    InitialClusters,
    choose_measure,
    read_initial_clusters,
)
lazy from softcanopy.jobs.backends.base import Backend


class MRFuzzyKMeans(ScriptJob):
    """Mappers emit each cluster's sufficient statistics; the combiner and the reducer add them."""

    def configure_args(self) -> None:
        super().configure_args()
        add = self.arg_parser.add_argument
        add("--clusters", help="a table of centers, cluster lines, or an earlier output directory")
        add("--m", "--fuzziness", type=float, default=DEFAULT_FUZZINESS, help="above 1 (default 2)")
        text = "a center that moves no further has converged (1e-4 of the centers' spread)"
        self.add_passthru_arg("--convergence-delta", "--convergenceDelta", type=float, help=text)

    def combiner(self, key: bytes, values: Iterator[bytes]) -> Pairs:
        return self.combine_values(key, values)

    def load_initial_clusters(self, backend: Backend) -> InitialClusters:
        if not self.options.clusters:
            raise InputError("no initial clusters: give --clusters with centers or an earlier OUT")
        return read_initial_clusters(backend.storages, self.options.clusters)

    def build_scan(
        self, schema: Schema | None, initial: InitialClusters | None
    ) -> FuzzyScan[SufficientStatistics]:
        assert initial is not None
        options = self.options
        settings = FuzzySettings(options.m, options.convergence_delta, mahout=options.mahout)
        if initial.scale not in (None, "none") and not initial.space:
            raise InputError(f"{initial.path} was fitted on scaled data; give its output directory")
        measure = choose_measure(options.measure, options.mahout, schema, initial)[0]
        space = (
            replace(initial.space, measure=measure, columns=None)
            if initial.space
            else FeatureSpace(measure)
        )
        centers = space.transform_centers(initial.get_centers(schema, build_read_options(options)))
        objective = build_fuzzy_objective(settings.fuzziness or options.m, options.mahout)
        return FuzzyScan(space, [to_dense(centers)], objective)

    def format_clusters(self, summary: list[SufficientStatistics]) -> Iterator[bytes]:
        scan: FuzzyScan[SufficientStatistics] = self.plan.task
        (statistics,), (previous,) = summary, scan.candidates
        centers = scan.objective.update_parameters(previous, statistics)
        mahout = isinstance(scan.objective, MahoutFuzzyKMeans)
        delta = FuzzySettings(delta=self.options.convergence_delta, mahout=mahout).delta
        spread = float(np.linalg.norm(centers.std(axis=0)))
        rule = ConvergenceRule.from_delta(delta, scan.space.measure, spread)
        _, converged_mask = rule.evaluate_step(scan.objective, previous, centers)
        return format_cluster_lines(
            statistics.weight, converged_mask, center=scan.space.inverse_transform(centers)
        )


if __name__ == "__main__":
    MRFuzzyKMeans.run()
