"""Distance measures: the exact formula of each, and its fastest distance matrix."""

import importlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
lazy from scipy.spatial.distance import cdist

from softcanopy.core.arrays import (
    Bools,
    Floats,
    Points,
    compute_row_dots,
    divide_safely,
    is_sparse,
    scale_rows,
)
from softcanopy.core.powers import compute_power
from softcanopy.errors import InputError

# A difference below this fraction of its operands is inaccurate and must be recomputed.
CANCELLATION = 1e-7
BROADCAST_VALUES = 2**16


@dataclass(frozen=True)
class Measure:
    """A distance between points.

    Kernels use a matrix of `distance ** matrix_power`, for the power that is cheapest.
    """

    matrix_power: ClassVar[int] = 1
    shift_invariant: ClassVar[bool] = True
    needs_direction: ClassVar[bool] = False  # if True, distances from a zero vector are undefined

    @property
    def name(self) -> str:
        return next(name for name, measure_class in _BY_NAME.items() if measure_class is type(self))

    def distance(self, a: Any, b: Any) -> Floats:
        """Return the exact distance along the last axis; the other axes broadcast.

        Only a `ProductMeasure` accepts sparse rows.
        """
        raise NotImplementedError

    def compute_matrix(
        self, centers: Floats, points: Floats, missing_mask: Bools | None = None
    ) -> Floats:
        """Return the (centers, points) matrix. Missing values are zeros in `points`."""
        step = max(1, BROADCAST_VALUES // centers.size)
        points, parts = np.ascontiguousarray(points), []
        for start in range(0, len(points), step):
            rows, masked_centers = slice(start, start + step), centers[:, None]
            if missing_mask is not None:
                masked_centers = masked_centers * (1.0 - np.ascontiguousarray(missing_mask[rows]))
            parts.append(self.distance(points[None, rows], masked_centers))
        return np.concatenate(parts, axis=1)


@dataclass(frozen=True)
class ProductMeasure(Measure):
    """A function of dot products and norms, which supports BLAS and sparse rows."""

    dot_factor: ClassVar[float] = 1.0  # cheaper to apply to the centers than to the products

    def from_products(self, dots: Floats, point_norms: Floats, center_norms: Floats) -> Floats:
        """Overwrite `dots`, scaled by `dot_factor`, with the matrix. The norms are squared."""
        raise NotImplementedError


@dataclass(frozen=True)
class SquaredEuclidean(ProductMeasure):
    dot_factor = -2.0

    def distance(self, a: Points, b: Points) -> Floats:
        return _compute_squared_distance(a, b)

    def from_products(self, dots: Floats, point_norms: Floats, center_norms: Floats) -> Floats:
        dots += point_norms
        dots += center_norms
        return dots


@dataclass(frozen=True)
class Euclidean(SquaredEuclidean):
    matrix_power = 2

    def distance(self, a: Points, b: Points) -> Floats:
        return np.sqrt(_compute_squared_distance(a, b))


@dataclass(frozen=True)
class Cosine(ProductMeasure):
    """1 - a.b / (|a| |b|), from 0 to 2. Every distance from a zero center is 1."""

    shift_invariant = False
    needs_direction = True

    def distance(self, a: Points, b: Points) -> Floats:
        a_length, b_length = np.sqrt(compute_row_dots(a, a)), np.sqrt(compute_row_dots(b, b))
        direct = 1 - divide_safely(compute_row_dots(a, b), a_length * b_length)
        if direct.min(initial=1) >= CANCELLATION:
            return direct
        squared_chord = _compute_squared_distance(
            _divide_rows(a, a_length), _divide_rows(b, b_length)
        )
        return np.where(direct < CANCELLATION, squared_chord / 2, direct)

    def from_products(self, dots: Floats, point_norms: Floats, center_norms: Floats) -> Floats:
        tiny = np.finfo(dots.dtype).tiny
        dots *= 1 / np.sqrt(point_norms + tiny)
        dots *= 1 / np.sqrt(center_norms + tiny)
        return np.subtract(1, dots, out=dots)


@dataclass(frozen=True)
class Tanimoto(ProductMeasure):
    """1 - a.b / (|a|^2 + |b|^2 - a.b), and 0 between two zero vectors."""

    shift_invariant = False

    def distance(self, a: Points, b: Points) -> Floats:
        dots = compute_row_dots(a, b)
        union = compute_row_dots(a, a) + compute_row_dots(b, b) - dots
        direct = 1 - divide_safely(dots, union, 1.0)
        return np.where(
            direct < CANCELLATION, divide_safely(_compute_squared_distance(a, b), union), direct
        )

    def from_products(self, dots: Floats, point_norms: Floats, center_norms: Floats) -> Floats:
        # Two zero vectors get 0, which selects them for exact recomputation.
        union = point_norms + (center_norms + np.finfo(dots.dtype).tiny) - dots
        np.subtract(1, np.divide(dots, union, out=dots), out=dots)
        if not point_norms.all():
            dots[(point_norms == 0) & (center_norms == 0)] = 0
        return dots


@dataclass(frozen=True)
class Manhattan(Measure):
    def distance(self, a: Floats, b: Floats) -> Floats:
        return np.asarray(np.abs(a - b).sum(axis=-1))

    def compute_matrix(
        self, centers: Floats, points: Floats, missing_mask: Bools | None = None
    ) -> Floats:
        if missing_mask is None:
            return _compute_scipy_matrix(centers, points, "cityblock")
        return _fold_columns(np.add, centers, points, missing_mask)


@dataclass(frozen=True)
class Chebyshev(Measure):
    def distance(self, a: Floats, b: Floats) -> Floats:
        return np.asarray(np.abs(a - b).max(axis=-1))

    def compute_matrix(
        self, centers: Floats, points: Floats, missing_mask: Bools | None = None
    ) -> Floats:
        if missing_mask is None:
            return _compute_scipy_matrix(centers, points, "chebyshev")
        return _fold_columns(np.maximum, centers, points, missing_mask)


@dataclass(frozen=True)
class Minkowski(Measure):
    exponent: float = 3.0

    def __post_init__(self) -> None:
        if not 0 < self.exponent < math.inf:
            raise InputError(f"Minkowski's exponent must be above 0, got {self.exponent:g}")

    @property
    def name(self) -> str:
        return "minkowski" if self.exponent == 3 else f"minkowski:{self.exponent!r}"

    def distance(self, a: Floats, b: Floats) -> Floats:
        differences = np.abs(a - b)
        with np.errstate(over="ignore", under="ignore"):
            direct = (differences**self.exponent).sum(axis=-1) ** (1 / self.exponent)
            if self._is_in_range(direct).all():
                return np.asarray(direct)
            max_difference = differences.max(axis=-1, keepdims=True)
            relative = (divide_safely(differences, max_difference) ** self.exponent).sum(
                axis=-1
            ) ** (1 / self.exponent)
        return np.asarray(
            np.where(self._is_in_range(direct), direct, relative * max_difference[..., 0])
        )

    def compute_matrix(
        self, centers: Floats, points: Floats, missing_mask: Bools | None = None
    ) -> Floats:
        with np.errstate(over="ignore", under="ignore", divide="ignore"):
            sums = _fold_columns(np.add, centers, points, missing_mask, self.exponent)
            matrix = compute_power(sums, 1 / self.exponent)
        out_of_range = np.flatnonzero(~self._is_in_range(matrix).all(axis=0))
        if len(out_of_range):
            matrix[:, out_of_range] = super().compute_matrix(
                centers,
                points[out_of_range],
                None if missing_mask is None else missing_mask[out_of_range],
            )
        return matrix

    def _is_in_range(self, distances: Floats) -> Any:
        """Return where the sums of powers neither overflowed nor underflowed."""
        return (distances > 1e-290 ** (1 / self.exponent)) & (distances < math.inf)


@dataclass(frozen=True)
class CustomMeasure(Measure):
    """A user's class with a `distance(a, b)` method, imported only when it is first used."""

    spec: str  # module:Class
    instance: Any = None

    shift_invariant = False

    @property
    def name(self) -> str:
        return self.spec

    def distance(self, a: Floats, b: Floats) -> Floats:
        shape = np.broadcast_shapes(a.shape, b.shape)[:-1]
        try:
            result = np.asarray(self.implementation.distance(a, b), dtype=float)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the measure {self.spec} failed: {error!r}") from error
        if result.shape != shape:
            raise InputError(
                f"the measure {self.spec} returned shape {result.shape} for arrays of shapes "
                f"{a.shape} and {b.shape}; reduce over the last axis only (axis=-1)"
            )
        if not ((result >= 0) & (result < math.inf)).all():
            raise InputError(f"the measure {self.spec} returned a negative, infinite or NaN value")
        return result

    @cached_property
    def implementation(self) -> Any:
        if self.instance is not None:
            return self.instance
        module, _, name = self.spec.partition(":")
        try:
            instance = getattr(importlib.import_module(module), name)()
        except Exception as error:
            raise InputError(f"cannot load the measure {self.spec}: {error}") from error
        if not hasattr(instance, "distance"):
            raise InputError(f"the measure {self.spec} needs a method distance(a, b)")
        return instance


@dataclass(frozen=True)
class UnresolvedMeasure(CustomMeasure):
    """A custom measure named in a stored model, which is never imported implicitly."""

    @cached_property
    def implementation(self) -> Any:
        raise InputError(
            f"this model was made with the measure {self.spec}; name it again with "
            f"-dm {self.spec} (in Python, load(path, measure=...))"
        )


EUCLIDEAN = Euclidean()
SQUARED_EUCLIDEAN = SquaredEuclidean()

_BY_NAME: dict[str, type[Measure]] = {
    "euclidean": Euclidean,
    "squared-euclidean": SquaredEuclidean,
    "manhattan": Manhattan,
    "chebyshev": Chebyshev,
    "minkowski": Minkowski,
    "cosine": Cosine,
    "tanimoto": Tanimoto,
}
_ALIASES = {name.replace("-", ""): measure_class for name, measure_class in _BY_NAME.items()} | {
    "sqeuclidean": SquaredEuclidean,
    "cityblock": Manhattan,
}


def get_measure(measure: Any, *, trusted: bool = True) -> Measure:
    """Resolve a name, Mahout class name, `module:Class`, or object with a `distance` method."""
    if isinstance(measure, Measure):
        return measure
    if not isinstance(measure, str):
        instance = measure() if isinstance(measure, type) else measure
        if not hasattr(instance, "distance"):
            raise InputError(f"a measure is a name or has a distance(a, b) method; got {measure!r}")
        return CustomMeasure(f"{type(instance).__module__}:{type(instance).__name__}", instance)
    name, _, argument = measure.partition(":")
    if argument.isidentifier():
        return CustomMeasure(measure) if trusted else UnresolvedMeasure(measure)
    name = name.removeprefix("org.apache.mahout.common.distance.").removesuffix("DistanceMeasure")
    measure_class = _ALIASES.get("".join(filter(str.isalpha, name.lower())))
    if measure_class is Minkowski and argument.replace(".", "", 1).isdecimal():
        return Minkowski(float(argument))
    if measure_class is None or argument:
        raise InputError(
            f"unknown distance measure {measure!r}; use {', '.join(_BY_NAME)}, "
            "minkowski:EXPONENT, or your own as module:Class"
        )
    return measure_class()


def _compute_squared_distance(a: Any, b: Any) -> Floats:
    difference = a - b
    if is_sparse(difference):
        return compute_row_dots(difference, difference)
    return np.asarray(np.square(difference, out=difference).sum(axis=-1))


def _divide_rows(points: Points, lengths: Floats) -> Any:
    return scale_rows(points, divide_safely(1, lengths))


def _fold_columns(
    fold: np.ufunc, centers: Floats, points: Floats, missing_mask: Bools | None, exponent: float = 1
) -> Floats:
    """Reduce `|point - center| ** exponent` over the columns into a (centers, points) matrix."""
    matrix = np.zeros((len(centers), len(points)))
    differences, buffer = np.empty_like(matrix), np.empty_like(matrix)
    for index, column in enumerate(np.asfortranarray(points).T):
        np.abs(np.subtract(column, centers[:, index, None], out=differences), out=differences)
        if missing_mask is not None:
            differences[:, np.flatnonzero(missing_mask[:, index])] = 0
        fold(matrix, compute_power(differences, exponent, out=buffer), out=matrix)
    return matrix


def _compute_scipy_matrix(centers: Floats, points: Floats, metric: str) -> Floats:
    return np.asarray(cdist(centers, np.ascontiguousarray(points), metric))
