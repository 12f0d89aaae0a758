"""A command's summary, as one screen of text or as JSON."""

import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from softcanopy.core.formatting import format_count, format_list, format_parameters, format_value
from softcanopy.jobs.artifacts.output_directory import POINTS_DIRECTORY
from softcanopy.jobs.cli.cluster_table import MAX_CLUSTERS, WIDTH, format_cluster_table
from softcanopy.jobs.exit_status import escape_unprintable, write_warning
from softcanopy.models.base import Model
from softcanopy.models.canopy import CanopyModel
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.models.json_arrays import dumps, encode_rows
from softcanopy.report.cluster_sizes import find_largest_clusters, get_sizes
from softcanopy.report.feature_statistics import Vocabulary
lazy from softcanopy.models.stability import LOW_STABILITY
lazy from softcanopy.pipeline.drift import DriftReport

MAX_LISTED_ITEMS = 8


def print_summary(
    command: str, result: Any, out: str, as_json: bool, vocabulary: Vocabulary | None = None
) -> None:
    if isinstance(result, Model):
        for warning in result.notes.warnings:
            write_warning(warning)
        fields, lines = _build_json_summary(result, out), _format_summary(result, out, vocabulary)
    elif command == "assign":
        for warning in result.drift.warnings:
            write_warning(warning)
        fields = {"rows": int(result), "out": out} | result.drift.to_json()
        lines = _format_assignment(result.drift, out)
    else:
        fields, lines = {"report": result}, iter([f"Wrote {result}"])
    text = dumps(fields).decode().rstrip() if as_json else "\n".join(map(escape_unprintable, lines))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _format_assignment(drift: DriftReport, out: str) -> Iterator[str]:
    """List the shares of the clusters that changed most, and of the outliers."""
    directory = f"{out.rstrip('/')}/{POINTS_DIRECTORY}"
    yield f"Assigned {format_count(drift.row_count, 'row')}. Results: {directory}"
    yield f"{'cluster':>9}{'share':>9}{'in training':>13}"
    changes = np.abs(drift.shares - drift.training_shares)
    for cluster in find_largest_clusters(changes, MAX_CLUSTERS):
        yield f"{cluster:>9}{drift.shares[cluster]:>9.1%}{drift.training_shares[cluster]:>13.1%}"
    if len(changes) > MAX_CLUSTERS:
        yield f"  ... and {len(changes) - MAX_CLUSTERS:,} more, which changed less"
    if drift.training_outlier_share is not None:
        yield f"{'outliers':>9}{drift.outlier_share:>9.1%}{drift.training_outlier_share:>13.1%}"


def _format_outliers(model: Model) -> str:
    if not model.outlier_count:
        return ""
    share, distance = model.outlier_count / model.rows, model.outlier_distance
    count = format_count(model.outlier_count, "row")
    return f"{count} ({share:.2%}), further than {distance:.3g} from every cluster"


def _format_center_shifts(shifts: list[float]) -> str:
    items = [f"{cluster}: {shift:.3g}" for cluster, shift in enumerate(shifts)]
    return f"{format_list(items, 40)} (each center, in scaled units)" if shifts else ""


def _format_unstable_clusters(model: Model) -> str:
    stability = model.validity.get("stability", []) if isinstance(model, FuzzyModel) else []
    items = [
        f"{cluster}: {value:.2f}"
        for cluster, value in enumerate(stability)
        if value is not None and value < LOW_STABILITY
    ]
    return f"{format_list(items)} (low stability: mean Jaccard index in resamples)" if items else ""


def _build_json_summary(model: Model, out: str) -> dict[str, Any]:
    fields = {"kind": model.kind, "k": model.k, "rows": model.rows, "measure": model.measure}
    fields |= {"scale": model.space.scaling.method, "features": model.features, "out": out}
    fields["outlier_count"] = model.outlier_count
    if isinstance(model, FuzzyModel):
        names = ("shape", "m", "passes", "sample_passes", "objective", "converged", "validity")
        fields |= {name: getattr(model, name) for name in names}
    elif isinstance(model, CanopyModel):
        fields |= {name: min(getattr(model, name), sys.float_info.max) for name in ("t1", "t2")}
    fields |= {
        "sizes": get_sizes(model).tolist(),
        "centers": encode_rows(model.stored_centers, allow_binary=False),
    }
    warnings = list(map(format_parameters, model.notes.warnings))
    return fields | model.notes.to_json() | {"warnings": warnings}


def _format_summary(model: Model, out: str, vocabulary: Vocabulary | None) -> Iterator[str]:
    notes = model.notes
    yield _format_headline(model)
    yield from format_cluster_table(model, get_sizes(model), vocabulary)
    yield ""
    features = format_list(model.features) or f"{model.space.width:,} sparse columns"
    excluded = [f"{name} ({reason})" for name, reason in notes.excluded_columns.items()]
    incomplete = (
        format_count(notes.incomplete_row_count, "row") if notes.incomplete_row_count else ""
    )
    reason = (
        "no features, or a zero vector" if model.space.measure.needs_direction else "no features"
    )
    unassigned = (
        f"{format_count(notes.unassigned_row_count, 'row')} ({reason})"
        if notes.unassigned_row_count
        else ""
    )
    ranked_scores = sorted(notes.k_scores, key=lambda pair: (pair[0] != model.k, -pair[1]))
    best_scores = sorted(ranked_scores[:MAX_LISTED_ITEMS])
    curve = notes.threshold_curve[:: len(notes.threshold_curve) // 12 + 1]
    for label, text in (
        ("Features", features),
        ("Left out", format_list(excluded)),
        ("Constant", format_list(notes.constant_columns)),
        ("Reading", "; ".join(notes.reader_notes)),
        ("Incomplete", incomplete),
        ("No cluster", unassigned),
        ("Outliers", _format_outliers(model)),
        ("Moved", _format_center_shifts(notes.center_shifts)),
        ("Unstable", _format_unstable_clusters(model)),
        *(
            (f"Chose {c.name}", f"{format_value(c.value)}: {c.reason} ({c.flag})")
            for c in notes.choices
        ),
        ("Scores by k", ", ".join(f"{k}: {score:.4g}" for k, score in best_scores)),
    ):
        yield from textwrap.wrap(
            format_parameters(text),
            WIDTH,
            initial_indent=f"{label:<14}",
            subsequent_indent=" " * 14,
        )
    if curve:
        yield "Cross-validation curve"
        for label, column in zip(
            ("T2", "canopies", "held-out dist"), zip(*curve, strict=True), strict=True
        ):
            yield f"{label:<14}" + " ".join(f"{value:>6.3g}" for value in column)
    yield f"{'Results':<14}{out}"


def _format_headline(model: Model) -> str:
    of_rows = f"of {format_count(model.rows, 'row')}, {model.measure} distance"
    if isinstance(model, CanopyModel):
        canopies = format_count(model.k, "canopy", "canopies")
        return f"{canopies} {of_rows}, T1 = {model.t1:g}, T2 = {model.t2:g}"
    assert isinstance(model, FuzzyModel)
    status = "converged in" if model.converged else "stopped at the limit of"
    passes = format_count(model.passes, "pass", "passes")
    outcome = f"{status} {passes}, objective {model.objective:.8g}"
    noun = "cluster" if model.shape == "sphere" else f"{model.shape} cluster"
    return f"{format_count(model.k, noun)} {of_rows}, m = {model.m:.4g}: {outcome}"
