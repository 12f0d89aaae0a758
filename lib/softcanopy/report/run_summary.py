"""The text summary of a run: its input, settings and automatic choices."""

import re
from pathlib import PurePath

from softcanopy.core.formatting import format_count, format_list, format_parameters, format_value
from softcanopy.models.base import Model
from softcanopy.models.canopy import CanopyModel
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.report.markup import (
    Html,
    format_number,
    format_percent,
    render_table,
    render_tag,
    truncate_label,
)

_SCALINGS = {
    "robust": "scaled by their interquartile ranges",
    "log": "with logarithms of the skewed ones",
    "sphere": "as locations on the globe",
    "none": "not rescaled",
    "standard": "standardized",
    "minmax": "rescaled to their range",
    "rows": "standardized within each row",
}


def format_headline(model: Model) -> str:
    noun = ("fuzzy cluster", "") if isinstance(model, FuzzyModel) else ("canopy", "canopies")
    names = [truncate_label(PurePath(path).name) for path, _ in model.notes.inputs]
    source = (
        f" of {names[0] if len(names) == 1 else format_count(len(names), 'file')}" if names else ""
    )
    return f"{format_count(model.k, *noun)} in {format_count(model.rows, 'row')}{source}"


def format_settings(model: Model) -> str:
    columns = format_count(model.space.width, "sparse column" if model.space.sparse else "column")
    parts = [f"{columns}, {_SCALINGS[model.space.scaling.method]}", f"{model.measure} distance"]
    if isinstance(model, FuzzyModel):
        parts += [] if model.shape == "sphere" else [f"{model.shape} shape"]
        parts += [f"fuzziness m = {model.m:.4g}", _format_convergence(model)]
    elif isinstance(model, CanopyModel):
        parts += [f"T1 = {model.t1:.4g}, T2 = {model.t2:.4g}"]
        if (model.t3, model.t4) != (model.t1, model.t2):
            parts += [f"T3 = {model.t3:.4g}, T4 = {model.t4:.4g}"]
    if model.outlier_count:
        parts += [format_count(model.outlier_count, "outlier")]
    return " · ".join(parts)


def render_choice_table(model: Model) -> Html:
    rows = [
        (
            render_tag("b", f"{choice.name} = {format_value(choice.value, 4)}"),
            format_parameters(choice.reason),
            render_tag("code", choice.flag),
        )
        for choice in model.notes.choices
    ]
    return render_table("Chosen automatically", ("Choice", "Why", "Set it with"), rows)


def render_run_table(model: Model) -> Html:
    notes = model.notes
    details = {
        "Files": _format_names([_mask_partition_values(path) for path, _ in notes.inputs]),
        "Columns used": _format_names(list(model.features)),
        "Columns left out": _format_names(
            [f"{name} ({reason})" for name, reason in notes.excluded_columns.items()]
        ),
        "Reading": "; ".join(map(format_parameters, notes.reader_notes)),
        "Constant columns": _format_names(notes.constant_columns),
    }
    if notes.incomplete_row_count:
        details["Rows with missing values"] = (
            f"{notes.incomplete_row_count:,}; only the values that they have count"
        )
    if model.outlier_count:
        share = format_percent(model.outlier_count / model.rows)
        details["Outliers"] = (
            f"{format_count(model.outlier_count, 'row')} ({share}), further than "
            f"{format_number(model.outlier_distance)} from every cluster; each keeps its nearest"
        )
    if notes.unassigned_row_count:
        reason = "no direction" if model.space.measure.needs_direction else "no values"
        details["In no cluster"] = (
            f"{format_count(notes.unassigned_row_count, 'row')}, with {reason}"
        )
    if isinstance(model, FuzzyModel) and model.history:
        passes = f"{format_count(model.passes, 'pass', 'passes')} over all the rows"
        if model.sample_passes:
            passes += f", after {model.sample_passes:,} over a sample"
        details["Convergence"] = (
            f"{passes}. In the last, no center moved more than "
            f"{format_number(model.history[-1][1])}; the delta is {format_number(model.delta)}."
        )
        details["Objective"] = format_number(model.objective)
    rows = [
        (render_tag("span", item, css_class="nowrap"), detail)
        for item, detail in details.items()
        if detail
    ]
    return render_table("The run", ("Item", "Detail"), rows, "compact")


def _mask_partition_values(path: str) -> str:
    """A directory such as `customer=1234/` holds a value of a column that may be ignored."""
    return re.sub(r"(?<=/)([^/=]+)=[^/]*(?=/)", r"\1=*", path)


def _format_convergence(model: FuzzyModel) -> str:
    return "converged" if model.converged else "stopped before it converged"


def _format_names(names: list[str]) -> str:
    return format_list([truncate_label(name) for name in names])
