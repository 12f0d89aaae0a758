"""Canopy clustering as one MapReduce step.

python jobs/canopy.py --t1 3 --t2 1.5 points.csv
"""

from collections.abc import Iterator

from softcanopy.algorithms.canopy.scans import CanopyScan, CanopySummary
from softcanopy.core.limits import MAX_CANOPIES
from softcanopy.core.schema import Schema
from softcanopy.core.settings import CanopySettings
from softcanopy.errors import InputError
from softcanopy.jobs.script import ScriptJob
from softcanopy.models.cluster_lines import format_cluster_lines
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.tables.block_store import KeyedBlock
lazy from softcanopy.jobs.artifacts.initial_clusters import InitialClusters, choose_measure


class MRCanopy(ScriptJob):
    """Mappers emit local canopies under T1/T2; one reducer clusters them again under T3/T4."""

    def configure_args(self) -> None:
        super().configure_args()
        add = self.arg_parser.add_argument
        add("--t1", type=float, help="a point joins each canopy whose seed is nearer than this")
        add("--t2", type=float, help="a point founds a canopy unless a seed is nearer than this")
        add("--t3", type=float, help="the reducer's T1 (default: T1)")
        add("--t4", type=float, help="the reducer's T2 (default: T2)")
        text = "keep only canopies with more points than this"
        add("--cluster-filter", "--clusterFilter", type=float, default=0, metavar="N", help=text)
        add("--max-canopies", type=int, default=MAX_CANOPIES, metavar="N", help="stop beyond this")

    def get_group_key(self, keyed_block: KeyedBlock) -> str:
        return keyed_block.split  # a task may read several splits, and each has its own canopies

    def build_scan(self, schema: Schema | None, initial: InitialClusters | None) -> CanopyScan:
        options = self.options
        if options.t1 is None or options.t2 is None:
            raise InputError(
                "give --t1 and --t2, or run `softcanopy canopy`, which can choose them"
            )
        thresholds = (options.t1, options.t2, options.t3, options.t4)
        settings = CanopySettings(
            *thresholds, options.cluster_filter, options.max_canopies, options.mahout
        )
        return CanopyScan(
            FeatureSpace(choose_measure(options.measure, options.mahout, schema)[0]), settings
        )

    def format_clusters(self, summary: CanopySummary) -> Iterator[bytes]:
        canopies = self.plan.task.filter_canopies(summary.canopies)
        radii = canopies.variances**0.5
        return format_cluster_lines(
            canopies.counts, center=canopies.centers, seed=canopies.seeds, radius=radii
        )


if __name__ == "__main__":
    MRCanopy.run()
