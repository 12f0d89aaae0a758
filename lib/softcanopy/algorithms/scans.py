"""One iteration of any objective, as a scan over the data."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from softcanopy.algorithms.objectives.base import MergeableStatistics, Objective, TileKernel
from softcanopy.core.arrays import Floats
from softcanopy.core.blocks import Block, coalesce_blocks
from softcanopy.core.dataset import Dataset, check_row_count
from softcanopy.core.parallel import map_in_order
from softcanopy.distances.pairwise import TILE_VALUES
from softcanopy.preprocessing.feature_space import FeatureSpace

TILES_PER_TASK = 4

type Pass[Statistics] = Callable[[list[Floats]], list[Statistics]]  # one result per candidate


@dataclass(frozen=True)
class FuzzyScan[Statistics: MergeableStatistics]:
    """Computes the statistics of `objective` at each parameter array in `candidates`."""

    space: FeatureSpace
    candidates: list[Floats]
    objective: Objective[Any, Statistics]

    def summarize(self, blocks: Iterable[Block]) -> list[Statistics]:
        task_rows = self._tile_rows * (1 if self.space.sparse else TILES_PER_TASK)
        # Each task allocates clusters x columns values, so small blocks are concatenated first.
        min_values = max(TILE_VALUES // 16, 2 * self.candidates[0].shape[1])
        blocks = coalesce_blocks(blocks, max(min_values, self.objective.min_tile_values))
        tasks = (task for block in blocks for task in block.split_rows(task_rows))
        return self.merge(map_in_order(self._summarize_block, tasks))

    def merge(self, summaries: Iterable[list[Statistics]]) -> list[Statistics]:
        return reduce(
            lambda left, right: [a.merge(b) for a, b in zip(left, right, strict=True)], summaries
        )

    @cached_property
    def _kernels(self) -> list[TileKernel]:
        return [self.objective.build_kernel(entry, self.space) for entry in self.candidates]

    @property
    def _tile_rows(self) -> int:
        return self.objective.min_tile_values or self._kernels[0].tile_rows

    def _summarize_block(self, block: Block) -> list[Statistics]:
        with configure_tile_arithmetic():
            return self.merge(
                [self.objective.compute_statistics(kernel, tile) for kernel in self._kernels]
                for tile in self.space.iter_tiles(block, self._tile_rows)
            )


def build_pass[Statistics: MergeableStatistics](
    data: Dataset, space: FeatureSpace, objective: Objective[Any, Statistics]
) -> Pass[Statistics]:
    """Return a function that runs one `FuzzyScan` over `data` and verifies its row count."""

    def run_pass(candidates: list[Floats]) -> list[Statistics]:
        statistics = data.run(FuzzyScan(space, candidates, objective))
        check_row_count(statistics[0].row_count, data)
        fallback = next(filter(None, map(objective.find_fallback, statistics)), None)
        return build_pass(data, space, fallback)(candidates) if fallback else statistics

    return run_pass


@contextmanager
def configure_tile_arithmetic() -> Iterator[None]:
    """Ignore the expected underflow of memberships, and turn off numpy's ufunc buffering, which
    only adds copies for short rows."""
    with np.errstate(all="ignore"):
        np.setbufsize(16)
        yield
