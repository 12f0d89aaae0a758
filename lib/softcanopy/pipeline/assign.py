"""Writing the part files of clusteredPoints, and summarizing their rows in the same pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from softcanopy.core.blocks import Block
from softcanopy.core.parallel import map_in_order
from softcanopy.core.schema import Schema
from softcanopy.models.scoring import Selection, find_top_memberships
from softcanopy.pipeline.evaluate import ClusterSizes, ClusterSizeScan
lazy from softcanopy.tables.writer import EncodedRows, PointsWriter


@dataclass(frozen=True)
class Assignment:
    scan: ClusterSizeScan
    selection: Selection
    schema: Schema
    output_format: str = "csv"

    @cached_property
    def writer(self) -> PointsWriter:
        membership_count = self.scan.scorer.cluster_count if self.selection.all_scores else 0
        return PointsWriter(self.schema, self.output_format, membership_count, self._top_count)

    @property
    def _top_count(self) -> int:
        return min(self.selection.top_count or 0, self.scan.scorer.cluster_count)

    def write_part(self, blocks: Iterable[Block], directory: str, number: int) -> Any:
        """Write part file `number`; return the summary of `scan`, or None if it has no rows."""
        summary = None

        def iter_encoded_rows() -> Iterator[EncodedRows]:
            nonlocal summary
            for batch_summary, encoded in self._process_blocks(blocks):
                summary = self.merge([summary, batch_summary])
                yield encoded

        path = f"{directory}/part-{number:05d}.{self.output_format}"
        self.writer.write(path, iter_encoded_rows())
        return summary

    def merge(self, summaries: Iterable[Any]) -> Any:
        """Merge the results of `write_part`, given in input order."""
        return self.scan.merge(summary for summary in summaries if summary is not None)

    def _process_blocks(
        self, blocks: Iterable[Block]
    ) -> Iterator[tuple[ClusterSizes, EncodedRows]]:
        count = self.scan.scorer.cluster_count
        batches = (
            (batch, block) for block in blocks for batch in self.selection.split_block(block, count)
        )
        return map_in_order(lambda pair: self._process_batch(*pair), batches)

    def _process_batch(self, batch: Block, block: Block) -> tuple[ClusterSizes, EncodedRows]:
        summary, scores = self.scan.evaluate_block(batch, self.selection.needs_matrix, block)
        indices, clusters, values = self.selection.select_rows(scores)
        matrix = scores.memberships if self.selection.all_scores else None
        top_clusters = top_memberships = None
        if self._top_count and scores.memberships is not None:
            top = find_top_memberships(scores.memberships, self._top_count)
            top_clusters, top_memberships = top[0][indices], top[1][indices]
        return summary, self.writer.encode(
            block,
            indices + (batch.first_row - block.first_row),
            clusters,
            values,
            None if matrix is None else matrix[indices],
            distances=scores.distances[indices],
            outliers=self.scan.scorer.detect_outliers(scores)[indices],
            top_clusters=top_clusters,
            top_memberships=top_memberships,
        )
