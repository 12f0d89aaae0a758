"""The choice of the transform from the input's units to feature space."""

import re
from dataclasses import replace

import numpy as np

from softcanopy.core.arrays import Floats, Ints, divide_safely, to_csr
from softcanopy.core.diagnostics import Choice
from softcanopy.core.formatting import format_list
from softcanopy.core.schema import Schema
from softcanopy.distances.measures import EUCLIDEAN, Cosine, Measure, Tanimoto
from softcanopy.errors import InputError
from softcanopy.preprocessing.profile import DataProfile
from softcanopy.preprocessing.transforms import RowScaling, Scaling, SphereScaling
from softcanopy.tuning.column_data import ZERO_ORIGIN_QUANTILE, ColumnData
from softcanopy.tuning.decision import Decision
from softcanopy.tuning.modes import estimate_mode_std

MAX_STD_RATIO = 10  # of the widest column to a narrow one; 100-fold in squared distances
MAX_RANGE_RATIO = 1.5  # up to this, the columns have one unit
MIN_SKEWNESS = 1.0
STRONG_SKEWNESS = 2.0  # that of an exponential distribution
MIN_LOG_RANGE = 4  # of the largest value to the log origin; over less, a logarithm is nearly linear
MIN_SCORE_GAIN = 0.2  # for which a transform replaces a simpler one
MIN_CLEAR_SCORE = 0.5  # a long tail alone can score above 0
MAX_MODAL_COLUMNS = 32
DOMINANT_VARIANCE = 0.99
MIN_PROFILE_COLUMNS = 5
DOMINANT_LEVEL_VARIANCE = 0.7

_LATITUDE = re.compile(r"(.*[\W_])?lat(itude)?([\W_].*)?|.*latitude.*", re.IGNORECASE)
_LONGITUDE = re.compile(r"(.*[\W_])?(long?|lng)([\W_].*)?|.*longitude.*", re.IGNORECASE)


def choose_scaling(scale: str, data: ColumnData, measure: Measure) -> Decision[Scaling]:
    """Estimate the transform that `scale` names, or choose one for `scale="auto"`."""
    profile, schema, choices = data.profile, data.schema, []
    unscaled = profile.sparse or isinstance(measure, Cosine | Tanimoto)
    if scale != "auto":
        scaling = (
            _build_sparse_scaling(scale, profile) if profile.sparse else _build_scaling(scale, data)
        )
    else:
        if unscaled:
            subject = "sparse input" if profile.sparse else f"{measure.name} distance"
            scaling, reason = Scaling(), f"{subject} takes the values as they are"
        elif schema.vector_column is not None:
            scaling, reason = Scaling(), "the values of a vector have one unit"
        elif measure == EUCLIDEAN and _find_latitude(profile, schema) is not None:
            scaling = _build_scaling("sphere", data)
            reason = "latitude and longitude are clustered on the sphere, with distances in km"
        else:
            scaling, reason = _choose_logarithms(data, *_choose_linear_scaling(data))
            reason += _suggest_row_scaling(data)
        choices.append(Choice("scale", scaling.method, reason, "scale"))
    warnings = _check_variance_shares(data) if scale == "none" and not unscaled else []
    return Decision(data.scale_categories(scaling), choices, warnings)


def _build_scaling(scale: str, data: ColumnData) -> Scaling:
    match scale:
        case "standard":
            return data.build_standard_scaling()
        case "minmax":
            return data.build_minmax_scaling()
        case "robust":
            return data.build_robust_scaling()
        case "log" if data.log_origins.any():
            return data.build_log_scaling(data.log_origins > 0)
        case "log":
            raise InputError('`scale="log"` needs a non-negative column; use `scale="robust"`')
        case "rows":
            return RowScaling()
        case "sphere":
            return _build_sphere_scaling(data, _find_latitude(data.profile, data.schema) or 0)
    return Scaling()


def _build_sparse_scaling(scale: str, profile: DataProfile) -> Scaling:
    """Return a transform that keeps zeros, except in a constant column, which has none."""
    statistics = profile.statistics
    if scale == "none":
        return Scaling()
    if scale == "log":
        values = to_csr(profile.sample.points).data
        origin = np.quantile(values[values > 0], ZERO_ORIGIN_QUANTILE) if (values > 0).any() else 0
        return Scaling(scale, log_origin=np.where(statistics.minimum >= 0, float(origin), 0))
    if scale not in ("standard", "minmax"):
        raise InputError(f'`scale="{scale}"` would make sparse input dense; use cosine distance')
    spread = statistics.std if scale == "standard" else statistics.maximum - statistics.minimum
    return Scaling(scale, np.where(spread > 0, 0.0, statistics.minimum), spread)


def _build_sphere_scaling(data: ColumnData, latitude_index: int) -> Scaling:
    if not _has_angle_ranges(data.profile, latitude_index):
        raise InputError(
            '`scale="sphere"` needs exactly two features, latitude and longitude in degrees; '
            "select them with `columns=`"
        )
    reference = data.robust.median.copy()
    longitude_index = 1 - latitude_index
    if data.profile.statistics.maximum[longitude_index] > 180 >= reference[longitude_index]:
        reference[longitude_index] += 360  # marks the input's convention
    return SphereScaling(offset=reference, latitude_index=latitude_index)


def _find_latitude(profile: DataProfile, schema: Schema) -> int | None:
    """Return the index of latitude if latitude and longitude are the only features."""
    for index, names in enumerate([schema.features, schema.features[::-1]]):
        named = len(names) == 2 and _LATITUDE.fullmatch(names[0]) and _LONGITUDE.fullmatch(names[1])
        if named and _has_angle_ranges(profile, index):
            return index
    return None


def _has_angle_ranges(profile: DataProfile, latitude_index: int) -> bool:
    limits = np.roll([90, 360], latitude_index)
    magnitudes = np.maximum(-profile.statistics.minimum, profile.statistics.maximum)
    return profile.column_count == 2 and bool((magnitudes <= limits).all())


def _choose_linear_scaling(data: ColumnData) -> tuple[Scaling, str]:
    stds = data.inlier_stds
    varying = np.flatnonzero(stds)
    if len(varying) < 2:
        return Scaling(), "fewer than two columns vary"
    if (ratio := _compute_imbalance(stds[varying])) <= MAX_STD_RATIO:
        return Scaling(), f"the columns' spreads are alike, most within {ratio:.2g}x of the widest"
    if _has_common_range(data):
        return Scaling(), "the columns span the same range, as pixels or counts of one kind do"
    if _are_principal_components(data, varying):
        return Scaling(), "the columns are principal components, whose variances are meaningful"
    widest = data.schema.features[stds.argmax()]
    standard = data.build_standard_scaling()
    assert standard.spread is not None
    standard = replace(standard, spread=standard.spread * (stds > 0))
    # A column may be wide because clusters lie along it; then its spread within them is its unit.
    mode_stds = stds.copy()
    for column in varying[np.argsort(-stds[varying], kind="stable")[:MAX_MODAL_COLUMNS]]:
        mode_stds[column] = estimate_mode_std(data.robust.inliers[:, column]) or stds[column]
    if (mode_stds < stds).any():
        modal = data.schema.features[divide_safely(stds, mode_stds).argmax()]
        scaling, reason = Scaling(), f"{modal} is wide because clusters lie along it"
        if _compute_imbalance(mode_stds[varying]) > MAX_STD_RATIO:
            scaling = replace(standard, spread=mode_stds)
            reason = f"the columns' units differ; {modal} is scaled by its spread within clusters"
        if (
            data.evaluate_scaling(scaling).score
            > data.evaluate_scaling(standard).score + MIN_SCORE_GAIN
        ):
            return scaling, reason
    return standard, (
        f"{widest} spreads {ratio:,.0f}x as widely as the narrower columns, "
        "which would otherwise have no effect"
    )


def _choose_logarithms(
    data: ColumnData, linear: Scaling, linear_reason: str
) -> tuple[Scaling, str]:
    """Return a logarithmic scaling if it is better than `linear`, or else `linear`."""
    if (data.profile.statistics.minimum < 0).all() or data.skewness.max() < MIN_SKEWNESS:
        return linear, linear_reason
    wide_mask = np.fmax.reduce(data.robust.inliers) >= MIN_LOG_RANGE * data.log_origins
    log_mask = (data.log_origins > 0) & wide_mask & (data.skewness >= MIN_SKEWNESS)
    if not log_mask.any():
        return linear, linear_reason
    scaling = data.build_log_scaling(log_mask)
    before, after = data.evaluate_scaling(linear), data.evaluate_scaling(scaling)
    names = format_list([data.schema.features[column] for column in np.flatnonzero(log_mask)], 3)
    if after.has_structure and after.score > before.score + MIN_SCORE_GAIN:
        return scaling, f"logarithms of the skewed {names} separate the clusters better"
    skewed_fraction = np.mean((log_mask & (data.skewness >= STRONG_SKEWNESS))[data.inlier_stds > 0])
    if before.score < MIN_CLEAR_SCORE and skewed_fraction >= 0.5:
        return scaling, f"without logarithms, the largest values of the skewed {names} would decide"
    return linear, linear_reason


def _compute_imbalance(spreads: Floats) -> float:
    """Return the maximum over the lower quartile, which ignores a few nearly constant columns."""
    return float(divide_safely(spreads.max(), np.sort(spreads)[(len(spreads) - 1) // 4], np.inf))


def _has_common_range(data: ColumnData) -> bool:
    statistics = data.profile.statistics
    ranges = (statistics.maximum - statistics.minimum)[data.inlier_stds > 0]
    return _compute_imbalance(ranges) <= MAX_RANGE_RATIO


def _are_principal_components(data: ColumnData, varying: Ints) -> bool:
    """Whether the columns are centered and in order of decreasing variance."""
    stds, means = data.profile.statistics.std[varying], data.profile.statistics.mean[varying]
    # Tolerances admit rows other than those that the components were fitted to.
    centered = np.abs(means) <= 4 * stds / np.sqrt(min(data.profile.row_count, len(data.rows)))
    decreasing = stds[1:] <= 1.25 * stds[:-1]
    if len(varying) >= MIN_PROFILE_COLUMNS:
        return bool(centered.mean() >= 0.9 and decreasing.mean() >= 0.9)
    # In few columns that order may be chance, so the means must be exactly 0.
    return bool((np.abs(means) <= 1e-6 * stds).all() and decreasing.all())


def _suggest_row_scaling(data: ColumnData) -> str:
    """Return a hint if the rows are profiles of one unit that differ mostly in their level."""
    stds, rows = data.inlier_stds, data.rows
    if len(stds) < MIN_PROFILE_COLUMNS or not 0 < stds.max() <= MAX_STD_RATIO * stds.min():
        return ""
    deviations = np.nan_to_num(rows - data.robust.mean) / stds.max()
    if deviations.mean(axis=1).var() < DOMINANT_LEVEL_VARIANCE * deviations.var(axis=0).mean():
        return ""
    return '; the rows differ mostly in level, and `scale="rows"` would compare their shapes'


def _check_variance_shares(data: ColumnData) -> list[str]:
    """Return a warning if one unscaled column holds nearly all the variance."""
    stds = (
        data.inlier_stds
        if data.ignore_outliers
        else data.profile.statistics.std * data.numeric_mask
    )
    if np.count_nonzero(stds) < 2:
        return []
    if (share := 1 / np.square(stds / stds.max()).sum()) < DOMINANT_VARIANCE:
        return []
    percent = "over 99.9999" if share > 0.999999 else f"{np.floor(share * 1e6) / 1e4:g}"
    name = data.schema.features[stds.argmax()]
    advice = "" if data.ignore_outliers else ', and if outliers are the cause, `outliers="auto"`'
    return [
        f"{name} holds {percent}% of the variance, so the other columns "
        f'have almost no effect; if their units differ, use `scale="standard"`{advice}'
    ]
