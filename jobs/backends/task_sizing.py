"""How many map tasks a job on a cluster gets, from an estimate of its CPU time.

The rates are those of docs/sizing.md. They only set the number of tasks, and need no precision.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby

from softcanopy.tables.block_store import FileSplit

PARSE_SECONDS_PER_BYTE = 1.5e-8
_READ_SECONDS_PER_BYTE = 4e-9
_SECONDS_PER_ROW_AND_PLAN_BYTE = 2e-11  # each row meets the centers, which are most of a plan
_MIN_TASK_SECONDS = 10  # a task takes about 2.5 s to start
_MAX_TASK_SECONDS = 120  # bounds the work that a failure loses


def estimate_scan_seconds(packed_bytes: int, row_count: int, plan_bytes: int) -> float:
    arithmetic_seconds = row_count * plan_bytes * _SECONDS_PER_ROW_AND_PLAN_BYTE
    return packed_bytes * _READ_SECONDS_PER_BYTE + arithmetic_seconds


def choose_task_count(cpu_seconds: float, count_slots: Callable[[], int]) -> int:
    """Fill the cluster's slots in whole waves, unless tasks would then be too short to pay."""
    if (max_count := int(cpu_seconds / _MIN_TASK_SECONDS)) <= 1:
        return 1
    slot_count = count_slots()
    return min(max_count, slot_count * math.ceil(cpu_seconds / slot_count / _MAX_TASK_SECONDS))


def group_splits(splits: Sequence[FileSplit], task_count: int) -> list[list[FileSplit]]:
    """Divide `splits` into at most `task_count` consecutive groups of similar size in bytes."""
    sizes = [split.end - split.start for split in splits]
    offsets = list(accumulate(sizes, initial=0))

    def get_task_index(index: int) -> int:
        return (offsets[index] + sizes[index] // 2) * task_count // offsets[-1]

    groups = groupby(range(len(splits)), get_task_index)
    return [[splits[index] for index in indices] for _, indices in groups]
