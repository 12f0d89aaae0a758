"""Cluster lines: one JSON object for each cluster, as in the part files of clusters-N."""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from softcanopy.core.arrays import Bools, Floats, Points, is_sparse
from softcanopy.errors import LineError
from softcanopy.models.json_arrays import decode_rows, dumps, encode_rows


def format_cluster_lines(
    counts: Floats, converged: Bools | None = None, **vectors: Points | None
) -> Iterator[bytes]:
    """Return newline-terminated lines. `vectors` maps a key to an array with k rows."""
    fields = {
        "id": range(len(counts)),
        "n": [int(n) if n.is_integer() and n < 2**53 else n for n in map(float, counts)],
        **{name: encode_rows(rows) for name, rows in vectors.items() if rows is not None},
        **({} if converged is None else {"converged": converged.tolist()}),
    }
    records = (dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True))
    return map(dumps, records)


def read_cluster_lines(path: str, lines: Iterable[bytes]) -> list[dict[str, object]]:
    """Return the records of one part file; each must have a finite center."""
    records = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            center = decode_rows([record["center"]])
            if not np.isfinite(center.data if is_sparse(center) else center).all():
                raise ValueError("not finite")
        except ValueError, TypeError, KeyError:
            reason = 'expected a cluster such as {"id": 0, "center": [1.5, 2]}'
            raise LineError(path, number, reason) from None
        records.append(record)
    return records
