"""A random sample of the rows that needs neither the row count nor row numbers in advance.

Each row gets a pseudorandom key, and the rows with the lowest keys form the sample. The key is
a hash of the row and of the rows before it, so it does not depend on how the input is split.
Equal rows still get different keys: the hash covers the preceding `CONTEXT_RUNS` runs of equal
rows, and the row's offset within its own run.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softcanopy.core.arrays import Bools, Ints, is_row_major, is_sparse, sum_by_row
from softcanopy.core.blocks import Block, concatenate_blocks

type Hashes = NDArray[np.uint64]

CONTEXT_RUNS = 16  # a power of 2
_CHUNK_ROWS = 2**16
_CHUNK_VALUES = 2**16
_MAX_PARTS = 256
_MULTIPLIER = 0x9E3779B97F4A7C15
_MAX_KEY = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class Runs:
    """Runs of equal consecutive rows, with one row for each run."""

    rows: Block
    hashes: Hashes
    starts: Ints
    lengths: Ints
    pending_mask: Bools  # runs whose rows have no keys yet

    @classmethod
    def from_block(cls, block: Block) -> Runs:
        hashes = hash_rows(block)
        rows = Block(block.points, block.weights)
        starts, lengths = np.arange(len(hashes)), np.ones(len(hashes), dtype=np.int64)
        if not (change_mask := hashes[1:] != hashes[:-1]).all():
            starts = np.flatnonzero(np.append(True, change_mask))
            rows, hashes = _select_rows(rows, starts), hashes[starts]
            lengths = np.diff(starts, append=block.row_count)
        return cls(rows, hashes, starts, lengths, np.ones(len(starts), dtype=bool))

    @property
    def row_count(self) -> int:
        return int(self.starts[-1] + self.lengths[-1])

    def select_runs(self, indices: Ints) -> Runs:
        arrays: tuple[Any, ...] = (self.hashes, self.starts, self.lengths, self.pending_mask)
        return Runs(_select_rows(self.rows, indices), *(array[indices] for array in arrays))

    def append_runs(self, later: Runs) -> Runs:
        """Concatenate, joining a run that continues across the boundary."""
        runs = Runs(
            concatenate_blocks([self.rows, later.rows]),
            np.append(self.hashes, later.hashes),
            np.append(self.starts, later.starts + self.row_count),
            np.append(self.lengths, later.lengths),
            np.append(self.pending_mask, later.pending_mask),
        )
        if self.hashes[-1] != later.hashes[0]:
            return runs
        runs.lengths[len(self.hashes) - 1] += later.lengths[0]
        return runs.select_runs(np.delete(np.arange(len(runs.hashes)), len(self.hashes)))

    def compute_contexts(self, seed: int) -> Hashes:
        """Hash each run together with the runs before it."""
        contexts = self.hashes + self.lengths.view(np.uint64)
        for level in range(CONTEXT_RUNS.bit_length() - 1):
            contexts[2**level :] += contexts[: -(2**level)] * np.uint64(
                pow(_MULTIPLIER, 2**level, 2**64)
            )
        contexts += _hash_bits(np.array([seed % 2**64], dtype=np.uint64))
        return np.asarray(contexts)


@dataclass(frozen=True)
class KeyedRows:
    """Candidates for the sample, with their keys and row numbers."""

    rows: Block
    keys: Hashes
    positions: Ints

    @classmethod
    def from_parts(cls, parts: list[KeyedRows], max_count: int | None = None) -> KeyedRows:
        """Concatenate in input order, keeping the `max_count` lowest distinct keys.

        Keys repeat only where a long sequence of rows does, and one copy represents them all.
        """
        has_repeats = False
        if max_count is not None:  # drop rows before copying them
            sorted_keys = np.sort(np.concatenate([part.keys for part in parts]))
            distinct_keys = sorted_keys[np.append(True, sorted_keys[1:] != sorted_keys[:-1])]
            has_repeats = len(distinct_keys) < len(sorted_keys)
            max_key = distinct_keys[:max_count][-1]
            parts = [part.select_rows(np.flatnonzero(part.keys <= max_key)) for part in parts]
        parts = [part for part in parts if len(part.keys)]
        keys = np.concatenate([part.keys for part in parts])
        positions = np.concatenate([part.positions for part in parts])
        indices = np.argsort(positions, kind="stable")
        if has_repeats:
            indices = indices[np.sort(np.unique(keys[indices], return_index=True)[1])]
        rows = concatenate_blocks([part.rows for part in parts])
        return cls(rows, keys, positions).select_rows(indices)

    def select_rows(self, indices: Ints) -> KeyedRows:
        if (rows := _select_rows(self.rows, indices)) is self.rows:
            return self
        return KeyedRows(rows, self.keys[indices], self.positions[indices])


@dataclass(frozen=True)
class PartialSample:
    """The sample of consecutive rows. The keys of the first and last runs depend on the
    neighboring rows, so those runs wait in `boundary_runs`."""

    boundary_runs: Runs
    candidates: KeyedRows | None = None

    @classmethod
    def from_block(cls, block: Block) -> PartialSample:
        return cls(Runs.from_block(block))


class RowSampler:
    """Accumulates partial samples in input order.

    Parameters
    ----------
    size : int
        The number of rows to sample. A shorter input is kept whole.
    seed : int
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._seed = size, seed
        self._runs: Runs | None = None
        self._parts: list[KeyedRows] = []
        self._row_count = self._candidate_count = 0
        self._max_key = _MAX_KEY

    def add_sample(self, sample: PartialSample) -> None:
        offset = self._row_count
        self._row_count += sample.boundary_runs.row_count
        if (candidates := sample.candidates) is not None:
            indices = np.arange(len(candidates.keys))
            self._add_candidates(
                candidates.rows, indices, candidates.keys, candidates.positions + offset
            )
        runs = self._resolve_interior(sample.boundary_runs, offset)
        self._runs = (
            runs if self._runs is None else self._resolve_interior(self._runs.append_runs(runs), 0)
        )

    def get_partial_sample(self) -> PartialSample:
        assert self._runs is not None
        if len(self._parts) > 1 or self._candidate_count > self._size:
            self._trim_candidates()
        return PartialSample(self._runs, self._parts[0] if self._parts else None)

    def finalize_sample(self) -> Block:
        """Return the sampled rows in input order, once the whole input has been added."""
        assert self._runs is not None
        self._resolve_runs(self._runs, self._runs.pending_mask, 0)
        return self._trim_candidates().rows

    def _resolve_interior(self, runs: Runs, offset: int) -> Runs:
        """Assign keys to the runs whose context is complete, and return the boundary runs."""
        count = len(runs.hashes)
        pending_mask = runs.pending_mask.copy()
        pending_mask[CONTEXT_RUNS:-1] = False
        self._resolve_runs(runs, runs.pending_mask & ~pending_mask, offset)
        head_count = min(CONTEXT_RUNS, count)
        indices = np.r_[:head_count, max(count - CONTEXT_RUNS, head_count) : count]
        return replace(runs, pending_mask=pending_mask).select_runs(indices)

    def _resolve_runs(self, runs: Runs, mask: Bools, offset: int) -> None:
        if not mask.any():
            return
        contexts = runs.compute_contexts(self._seed)
        if runs.row_count == len(contexts):  # every run is one row
            keys = _hash_bits(contexts)
            indices = np.flatnonzero(mask & (keys <= self._max_key))
            self._add_candidates(runs.rows, indices, keys[indices], indices + offset)
            return
        ends = np.cumsum(runs.lengths * mask)
        for start in range(0, int(ends[-1]), _CHUNK_ROWS):
            ranks = np.arange(start, min(start + _CHUNK_ROWS, int(ends[-1])))
            first, last = np.searchsorted(ends, ranks[[0, -1]], side="right")
            counts = np.diff(ends[first : last + 1].clip(max=ranks[-1] + 1), prepend=start)
            indices = np.repeat(np.arange(first, last + 1), counts)
            run_offsets = ranks - ends[indices] + runs.lengths[indices]
            keys = _hash_bits(contexts[indices] + run_offsets.view(np.uint64))
            positions = runs.starts[indices] + run_offsets + offset
            self._add_candidates(runs.rows, indices, keys, positions)

    def _add_candidates(self, rows: Block, indices: Ints, keys: Hashes, positions: Ints) -> None:
        if len(keys) > 2 * self._size and self._max_key == _MAX_KEY:
            # Sorting only the lowest keys of a large first block saves copying its rows.
            count = self._size + self._size // 8
            lowest = np.sort(np.partition(keys, count)[:count])
            if np.count_nonzero(np.diff(lowest)) >= self._size:
                self._max_key = lowest[-1]
        if not len(kept := np.flatnonzero(keys <= self._max_key)):
            return
        self._parts.append(
            KeyedRows(_select_rows(rows, indices[kept]), keys[kept], positions[kept])
        )
        self._candidate_count += len(kept)
        if self._candidate_count > 2 * self._size or len(self._parts) > _MAX_PARTS:
            self._trim_candidates()

    def _trim_candidates(self) -> KeyedRows:
        max_count = self._size if self._row_count > self._size else None
        candidates = KeyedRows.from_parts(self._parts, max_count)
        self._parts, self._candidate_count = [candidates], len(candidates.keys)
        if self._candidate_count == max_count:
            self._max_key = candidates.keys.max()
        return candidates


def sample_indices(row_count: int, max_count: int, seed: int) -> Ints:
    """Return up to `max_count` row indices in random order; a stride would alias periodic data."""
    return np.random.default_rng(seed).choice(row_count, min(row_count, max_count), replace=False)


def hash_rows(block: Block) -> Hashes:
    """Hash each row's values and weight, whatever the memory layout."""
    points = block.points
    if is_sparse(points):
        if points.shape[1] < points.nnz:
            bits = _compute_salts(np.arange(points.shape[1])).take(points.indices)
        else:
            bits = _compute_salts(points.indices)
        bits *= _get_bits(points.data)
        hashes = sum_by_row(bits, points.indptr)
    else:
        salts = _compute_salts(np.arange(1, points.shape[1] + 1))
        # Chunks stay in the cache, but numpy would copy those of a column-major array.
        is_contiguous = points.flags.c_contiguous
        chunks = (
            block.split_rows(_CHUNK_VALUES // points.shape[1] + 1) if is_contiguous else [block]
        )
        has_short_rows = is_contiguous and not is_row_major(points)
        multiply: Any = np.matmul if has_short_rows else partial(np.einsum, "ij,j->i")
        hashes = np.concatenate([multiply(_get_bits(chunk.points), salts) for chunk in chunks])
    if block.weights is not None:
        hashes += _get_bits(block.weights)
    return _hash_bits(hashes)


def _compute_salts(columns: Ints) -> Hashes:
    """Return an odd pseudorandom factor for each column index."""
    return _hash_bits(columns.astype(np.uint64)) | np.uint64(1)


def _get_bits(values: Any) -> Hashes:
    """Round numbers differ only in their high bits, which a product would shift out."""
    bits = values.view(f"u{values.itemsize}")
    if values.itemsize < 8:
        return np.asarray(bits)
    mixed: Hashes = bits >> np.uint64(32)
    mixed ^= bits
    return mixed


def _hash_bits(values: Hashes) -> Hashes:
    """A multiply-xorshift bijection, so that similar values give unrelated hashes."""
    mixed = values >> np.uint64(31)
    mixed ^= values
    mixed *= np.uint64(_MULTIPLIER)
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(_MULTIPLIER)
    return mixed


def _select_rows(block: Block, indices: Ints) -> Block:
    if len(indices) == block.row_count and (np.diff(indices) == 1).all():
        return block
    return block.select_rows(indices)
