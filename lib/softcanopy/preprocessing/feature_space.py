"""The feature space: a distance measure, and the transform from the input's units."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from softcanopy.core.arrays import (
    Floats,
    Ints,
    Points,
    cast_points,
    is_sparse,
    merge_columns,
    resize_columns,
    to_csr,
    to_dense,
    to_floats,
)
from softcanopy.core.blocks import Block
from softcanopy.core.settings import check_scale
from softcanopy.distances.measures import EUCLIDEAN, Measure
from softcanopy.distances.pairwise import PairwiseDistances
from softcanopy.preprocessing.profile import DataProfile
from softcanopy.preprocessing.transforms import RowScaling, Scaling, SphereScaling

_MAX_LOOKUP_WIDTH = 2**24
_VECTOR_KEYS = ("offset", "spread", "log_origin")


@dataclass(frozen=True)
class FeatureSpace:
    """The space in which rows are compared.

    Attributes
    ----------
    measure : Measure
    scaling : Scaling
    columns : ndarray of int or None
        For sparse input, the input columns that the space keeps, so that dense centers take
        memory only for the columns that occur. None for dense input.
    width : int
        The input's column count.
    missing_codes : ndarray of shape (codes, width) or None
        The values that mean "missing" in each column, padded with NaN.
    missing_bounds : ndarray of shape (2, columns) or None
        The interval, in feature space, in which each column's missing values are assumed to lie.
    """

    measure: Measure
    scaling: Scaling = Scaling()
    columns: Ints | None = None
    width: int = 0
    missing_codes: Floats | None = None
    missing_bounds: Floats | None = None

    @classmethod
    def from_profile(
        cls, profile: DataProfile, measure: Measure = EUCLIDEAN, scaling: Scaling | None = None
    ) -> FeatureSpace:
        return cls(measure, scaling or Scaling(), profile.statistics.columns, profile.column_count)

    @classmethod
    def from_json(
        cls, stored: Mapping[str, Any], measure: Measure, centers: Points
    ) -> FeatureSpace:
        """Read the result of `to_json`. `centers` are the model's, in the input's units."""
        check_scale(method := stored["method"])
        width, columns = centers.shape[1], None
        vectors = {key: stored[key] for key in _VECTOR_KEYS if key in stored}
        if is_sparse(centers):
            stored_columns = [int(column) for vector in vectors.values() for column in vector]
            columns = merge_columns(centers.indices, [0, *stored_columns])
            names = list(map(str, columns.tolist())) if vectors else []
            vectors = {key: [v.get(name, 0) for name in names] for key, v in vectors.items()}
        size = width if columns is None else len(columns)
        arrays = {key: np.array(v, dtype=float).reshape(size) for key, v in vectors.items()}
        scaling = RowScaling() if method == "rows" else Scaling(method, **arrays)
        if method == "sphere":
            scaling = SphereScaling(offset=arrays["offset"], latitude_index=stored["latitude"])
        codes = bounds = None
        if "missing_codes" in stored:
            codes = np.array(stored["missing_codes"], dtype=float).reshape(-1, size)
        if "missing_bounds" in stored:
            bounds = np.array(stored["missing_bounds"], dtype=float).reshape(2, size)
            bounds = np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds)
        return cls(measure, scaling, columns, width, codes, bounds)

    def to_json(self) -> dict[str, Any]:
        """Return the transform under its stored keys."""
        stored: dict[str, Any] = {"method": self.scaling.method}
        stored |= {key: self._encode_vector(v) for key, v in self._get_vectors().items()}
        if isinstance(self.scaling, SphereScaling):
            stored["latitude"] = self.scaling.latitude_index
        matrices = {"missing_codes": self.missing_codes, "missing_bounds": self.missing_bounds}
        for key, matrix in matrices.items():
            if matrix is not None:
                stored[key] = np.ma.masked_invalid(matrix).tolist()  # JSON has only null
        return stored

    @property
    def sparse(self) -> bool:
        return self.columns is not None

    def transform(self, points: Points) -> Points:
        """Map rows from the input's columns and units to feature space, as float64."""
        points = cast_points(self._compress_columns(points) if self.sparse else points, float)
        return self.scaling.transform(mask_missing_codes(points, self.missing_codes))

    def iter_tiles(self, block: Block, row_count: int) -> Iterator[Block]:
        """Yield the rows of `block` in feature space, at most `row_count` at a time.

        Rows that need no transform can stay float32.
        """
        for tile in block.split_rows(row_count):
            if self.scaling.is_identity and self.missing_codes is None:
                points = self._compress_columns(tile.points) if self.sparse else tile.points
                yield Block(to_floats(points), tile.weights, b"", tile.first_row, tile.norms)
            else:
                yield Block(self.transform(tile.points), tile.weights, b"", tile.first_row)

    def build_distances(self, centers: Points, dtype: str = "float64") -> PairwiseDistances:
        """Return the distances to `centers`, which are in feature space."""
        return PairwiseDistances(self.measure, centers, self.sparse, dtype, self.missing_bounds)

    def inverse_transform(self, points: Points) -> Points:
        """Map rows back to the input's columns and units; sparse if the input was."""
        return self._expand_columns(self.scaling.inverse_transform(points))

    def inverse_transform_lengths(self, lengths: Points, centers: Points) -> Points:
        """Map per-column lengths at `centers`, such as radii, back to the input's units."""
        return self._expand_columns(self.scaling.inverse_transform_lengths(lengths, centers))

    def transform_centers(self, centers: Points) -> Points:
        """Invert `inverse_transform`, for stored centers."""
        if isinstance(self.scaling, RowScaling):
            return centers
        return replace(self, missing_codes=None).transform(
            to_csr(centers) if self.sparse else centers
        )

    def project_centers(self, centers: Floats) -> Floats:
        """Return the centers that a model reproduces: on a sphere, those on its surface."""
        if not isinstance(self.scaling, SphereScaling):
            return centers
        return self.scaling.transform(self.scaling.inverse_transform(centers))

    def include_columns(self, columns: Ints) -> FeatureSpace:
        """Return a sparse space that also keeps `columns`, with scaling parameters of 0."""
        assert self.columns is not None
        merged = merge_columns(self.columns, columns)
        vectors: dict[str, Any] = {}
        for key, vector in self._get_vectors().items():
            vectors[key] = np.zeros(len(merged))
            vectors[key][np.searchsorted(merged, self.columns)] = vector
        width = max(self.width, int(merged[-1]) + 1)
        return replace(self, scaling=replace(self.scaling, **vectors), columns=merged, width=width)

    def _get_vectors(self) -> dict[str, Floats]:
        scaling = self.scaling
        pairs = zip(_VECTOR_KEYS, (scaling.offset, scaling.spread, scaling.log_origin), strict=True)
        return {key: vector for key, vector in pairs if vector is not None}

    def _encode_vector(self, vector: Floats) -> Any:
        """Return a list, or for sparse input the nonzero values by input column."""
        if self.columns is None:
            return vector.tolist()
        pairs = zip(self.columns.tolist(), vector.tolist(), strict=True)
        return {str(column): value for column, value in pairs if value}

    def _compress_columns(self, points: Any) -> Points:
        assert self.columns is not None
        if len(self.columns) == self.width:
            return resize_columns(points, self.width)
        if self.width <= _MAX_LOOKUP_WIDTH:
            indices = self._column_lookup.take(points.indices)
        else:
            indices = np.searchsorted(self.columns, points.indices).astype(points.indices.dtype)
        return to_csr((points.data, indices, points.indptr), (points.shape[0], len(self.columns)))

    def _expand_columns(self, points: Points) -> Points:
        if self.columns is None:
            return points
        columns = self.columns.astype(np.int32)
        if is_sparse(points):
            arrays = (points.data, columns[points.indices], points.indptr)
        else:  # SciPy's conversion has temporaries of five times the array's size
            mask = points != 0
            offsets = np.cumsum([0, *np.count_nonzero(mask, axis=1)], dtype=np.int32)
            arrays = (points[mask], np.broadcast_to(columns, mask.shape)[mask], offsets)
        return to_csr(arrays, shape=(points.shape[0], self.width))

    @cached_property
    def _column_lookup(self) -> NDArray[np.int32]:
        assert self.columns is not None
        lookup = np.zeros(self.width, dtype=np.int32)
        lookup[self.columns] = np.arange(len(self.columns))
        return lookup


def mask_missing_codes(points: Points, codes: Floats | None) -> Points:
    """Return `points` with NaN wherever a column holds one of its `codes`."""
    for row in () if codes is None else codes:
        points = np.where(points == row, np.nan, to_dense(points))
    return points
