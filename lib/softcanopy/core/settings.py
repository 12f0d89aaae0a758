"""Parameters, validated on construction so that no job starts with an invalid one.

`mahout` selects Mahout 0.9's arithmetic and defaults.
"""

import math
import numbers
import struct
from dataclasses import dataclass, replace

from softcanopy.core.limits import MAX_CANOPIES, MAX_CENTER_VALUES, MAX_CLUSTERS, MAX_FUZZINESS
from softcanopy.errors import InputError

SCALES = ("auto", "none", "standard", "minmax", "robust", "log", "rows", "sphere")
OUTLIER_MODES = ("auto", "none")
SHAPES = ("auto", "sphere", "ellipsoid", "connected")
DEFAULT_FUZZINESS = 2.0
DEFAULT_MAX_ITER = 300
RELATIVE_DELTA = 1e-4  # of the data's spread
MAHOUT_DELTA = 0.5
MAHOUT_MEASURE = "squared-euclidean"

type KRange = tuple[int, int]  # the lowest and the highest k to search


@dataclass(frozen=True)
class CanopySettings:
    """T1 and T2 are chosen from the data when both are None; T3 and T4 default to them."""

    t1: float | None = None
    t2: float | None = None
    t3: float | None = None
    t4: float | None = None
    cluster_filter: float = 0
    max_canopies: int = MAX_CANOPIES
    mahout: bool = False

    def __post_init__(self) -> None:
        _coerce_to_floats(self, "t1", "t2", "t3", "t4", "cluster_filter")
        for name, value in (("t1", self.t1), ("t2", self.t2), ("t3", self.t3), ("t4", self.t4)):
            if value is not None and not value > 0:
                raise InputError(f"`{name}=` must be a distance above 0, got {value:g}")
        if (self.t1 is None) != (self.t2 is None):
            raise InputError("give both T1 and T2 (`t1=`, `t2=`), or neither to have them chosen")
        if not self.cluster_filter >= 0:
            raise InputError(f"`cluster_filter=` must be 0 or more, got {self.cluster_filter:g}")
        check_count("`max_canopies=`", self.max_canopies)
        for number, loose, tight in ((1, self.t1, self.t2), (3, self.t3, self.t4)):
            loose, tight = loose or self.t1, tight or self.t2
            if loose and tight and tight > loose:
                raise InputError(
                    f"T{number + 1} ({tight:g}) must not exceed T{number} ({loose:g}), the loose "
                    f"threshold; lower `t{number + 1}=` or raise `t{number}=`"
                )

    @property
    def mapper_thresholds(self) -> tuple[float, float]:
        assert self.t1 is not None and self.t2 is not None
        return self.t1, self.t2

    @property
    def reducer_thresholds(self) -> tuple[float, float]:
        t1, t2 = self.mapper_thresholds
        return self.t3 or t1, self.t4 or t2

    def to_sequential(self) -> CanopySettings:
        """Return the settings for sequential mode, where no reducer applies T3 and T4."""
        return replace(self, t3=None, t4=None, mahout=False)


@dataclass(frozen=True)
class FuzzySettings:
    """A `fuzziness` (m) of None is chosen from the data; `delta` is in the measure's units."""

    fuzziness: float | None = DEFAULT_FUZZINESS
    delta: float | None = None
    max_iter: int = DEFAULT_MAX_ITER
    accelerate: bool = True
    mahout: bool = False
    outliers: str = "none"  # "auto": rows far from every cluster have no weight in any center
    n_init: int | None = None  # the number of starts on the sample; None chooses it
    shape: str = "sphere"

    def __post_init__(self) -> None:
        _coerce_to_floats(self, "fuzziness", "delta")
        if self.mahout:
            self._apply_mahout_defaults()
        if self.fuzziness is not None and not 1 < self.fuzziness <= MAX_FUZZINESS:
            raise InputError(
                f"m must be above 1 and at most {MAX_FUZZINESS}, got {self.fuzziness:g}; "
                "try `m=2`, or `m=1.1` for nearly hard clusters"
            )
        if self.delta is not None and not 0 <= self.delta < math.inf:
            raise InputError(f"`delta=` must be 0 or more, got {self.delta:g}")
        check_count("the iteration limit, `max_iter=`,", self.max_iter)
        if self.n_init is not None:
            check_count("`n_init=`", self.n_init)
        if self.outliers not in OUTLIER_MODES:
            raise InputError(f'`outliers=` must be "auto" or "none", got {self.outliers!r}')
        if self.shape not in SHAPES:
            raise InputError(f"`shape=` must be one of {', '.join(SHAPES)}; got {self.shape!r}")
        if self.mahout and self.shape != "sphere":
            raise InputError("Mahout has only spherical clusters; omit `shape=` or `mahout=`")

    def _apply_mahout_defaults(self) -> None:
        if self.fuzziness is not None and abs(self.fuzziness) <= MAX_FUZZINESS:
            (single_precision,) = struct.unpack("f", struct.pack("f", self.fuzziness))
            object.__setattr__(self, "fuzziness", single_precision)
        object.__setattr__(self, "delta", MAHOUT_DELTA if self.delta is None else self.delta)
        object.__setattr__(self, "accelerate", False)
        object.__setattr__(self, "outliers", "none")


def resolve_shape(
    shape: str | None, fuzziness: object, measure: object, mahout: bool = False
) -> str:
    """Return `shape`; by default "auto", unless another argument describes spherical clusters."""
    if shape is not None:
        return shape
    return "auto" if fuzziness is None and measure is None and not mahout else "sphere"


def _coerce_to_floats(settings: object, *names: str) -> None:
    """Convert the named fields to Python floats; JSON cannot encode numpy scalars."""
    for name in names:
        if (value := getattr(settings, name)) is not None:
            if not isinstance(value, numbers.Real):
                parameter = "m" if name == "fuzziness" else name
                raise InputError(f"`{parameter}=` must be a number or None, got {value!r}")
            object.__setattr__(settings, name, float(value))


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer, at least {least}; got {value!r}")
    if int(value) > most:
        raise InputError(f"{name} is {value}, and the limit is {most:,}")


def check_k(k: int | KRange | None) -> None:
    if k is None:
        return
    bounds = k if isinstance(k, tuple) else (k, k)
    for bound in bounds:
        check_count("`k=`", bound, most=MAX_CLUSTERS)
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise InputError(f"a range for `k=` needs its lowest and then its highest value, got {k}")


def check_center_size(k: int | KRange | None, column_count: int) -> None:
    max_k = max(k) if isinstance(k, tuple) else k or 1
    if max_k * column_count > MAX_CENTER_VALUES:
        raise InputError(
            f"{max_k:,} centers of {column_count:,} columns exceed the limit of "
            f"{MAX_CENTER_VALUES:,} values; lower `k=`, or drop rare columns"
        )


def check_scale(scale: str) -> None:
    if scale not in SCALES:
        raise InputError(f"unknown scaling {scale!r}; set `scale=` to one of {', '.join(SCALES)}")
