"""Sequential mode: the jobs' functions run directly over packed blocks, without mrjob."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from softcanopy.core.blocks import Block
from softcanopy.core.dataset import Scan
from softcanopy.core.schema import Schema
from softcanopy.errors import InputError
from softcanopy.jobs.backends.base import (
    Backend,
    PackedDataset,
    merge_part_summaries,
    resolve_line_numbers,
)
from softcanopy.jobs.tasks.packing import PackReport, merge_reports, store_and_scan
from softcanopy.tables.block_store import (
    SPLIT_BYTES,
    FileSplit,
    assign_row_offsets,
    list_file_splits,
    parse_splits,
)
lazy from softcanopy.pipeline.assign import Assignment


class SequentialBackend(Backend):
    """Packs local files into the working directory, and is then also the `PackedDataset`."""

    row_count = 0

    def pack_input(
        self, schema: Schema, work_directory: str, scan: Scan[Any] | None = None
    ) -> tuple[PackedDataset, Any]:
        os.makedirs(work_directory, mode=0o700, exist_ok=True)
        self._work_directory = work_directory
        versions = {file.path: _get_file_version(file.path) for file in schema.files}
        with resolve_line_numbers():
            reports = sorted(self._pack_splits(schema, scan), key=lambda report: report.task_key)
        for path, version in versions.items():
            if _get_file_version(path) != version:
                raise InputError(f"{path} changed during the run; run again once it is complete")
        self._stored_blocks = assign_row_offsets(b for r in reports for b in r.stored_blocks)
        self.row_count = sum(report.row_count for report in reports)
        return self, merge_reports(reports, scan)

    def run[Summary](self, scan: Scan[Summary]) -> Summary:
        return scan.merge([scan.summarize(self._load_blocks())])

    def assign(self, assignment: Assignment, directory: str) -> Any:
        os.makedirs(part_directory := f"{self._work_directory}/points")
        records = self._write_parts(assignment, part_directory)
        summary = merge_part_summaries(assignment, records, self)
        self.storages.get_storage(directory).move_path(part_directory, directory)
        return summary

    def release_input(self) -> None:
        """Deleting gigabytes takes seconds, so it overlaps with the steps that use one thread."""
        executor = self._resources.enter_context(ThreadPoolExecutor(1))
        for path in {stored_block.path for stored_block in self._stored_blocks}:
            executor.submit(os.unlink, path)

    def _list_splits(self, schema: Schema) -> list[FileSplit]:
        return list_file_splits(schema, self.options.split_bytes or SPLIT_BYTES)

    def _pack_splits(self, schema: Schema, scan: Scan[Any] | None) -> list[PackReport]:
        blocks = parse_splits(schema, self._list_splits(schema))
        return [store_and_scan(blocks, f"{self._work_directory}/blocks", scan)]

    def _write_parts(self, assignment: Assignment, directory: str) -> list[tuple[int, Any]]:
        return [(0, assignment.write_part(self._load_blocks(), directory, 0))]

    def _load_blocks(self) -> Iterator[Block]:
        return (stored_block.load().block for stored_block in self._stored_blocks)


def _get_file_version(path: str) -> tuple[int, int] | None:
    status = os.stat(path) if os.path.exists(path) else None
    return status and (status.st_size, status.st_mtime_ns)
