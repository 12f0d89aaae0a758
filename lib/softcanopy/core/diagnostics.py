"""The automatic choices and warnings of a run, for the summary, model.json and the report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from softcanopy.core.formatting import format_parameters


@dataclass(frozen=True)
class Choice:
    """A value that was chosen automatically.

    Attributes
    ----------
    name : str
        What was chosen, such as "k", "m", "scale" or "T1".
    value : float or str
        The chosen value.
    reason : str
        Why it was chosen.
    parameter : str
        The Python parameter that overrides the choice, with its value if only one does.
    """

    name: str
    value: float | str
    reason: str
    parameter: str

    @property
    def flag(self) -> str:
        """The override as the current interface spells it: "k=" in Python, else "-k"."""
        return format_parameters("`{0}={2}`".format(*self.parameter.partition("=")))

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "value": self.value,
            "reason": self.reason,
            "parameter": self.parameter,
            "flag": self.flag,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        parameter = stored.get("parameter", stored["name"].lower())  # format 1 has only the flag
        return cls(stored["name"], stored["value"], stored["reason"], parameter)


@dataclass
class Diagnostics:
    """The choices, warnings and input statistics of a run: a model's `notes`."""

    choices: list[Choice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    k_scores: list[tuple[int, float]] = field(default_factory=list)  # higher is better
    k_score_name: str = ""
    # (T2, canopy count, mean distance from a held-out row to its nearest center)
    threshold_curve: list[tuple[float, float, float]] = field(default_factory=list)
    excluded_columns: dict[str, str] = field(default_factory=dict)  # column name -> reason
    reader_notes: list[str] = field(default_factory=list)  # what the reader inferred
    constant_columns: list[str] = field(default_factory=list)
    incomplete_row_count: int = 0  # rows with a missing value
    unassigned_row_count: int = 0  # no feature at all, or a zero vector under cosine distance
    inputs: list[tuple[str, int]] = field(default_factory=list)  # (path, size in bytes)
    center_shifts: list[float] = field(default_factory=list)  # in an update, in scaled units

    def to_json(self) -> dict[str, Any]:
        return {
            "choices": [choice.to_json() for choice in self.choices],
            "warnings": self.warnings,
            "k_scores": self.k_scores,
            "k_score_name": self.k_score_name,
            "threshold_curve": self.threshold_curve,
            "left_out": self.excluded_columns,
            "reading": self.reader_notes,
            "constant_columns": self.constant_columns,
            "rows_with_gaps": self.incomplete_row_count,
            "rows_without_cluster": self.unassigned_row_count,
            "inputs": self.inputs,
            "center_shifts": self.center_shifts,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Diagnostics:
        return Diagnostics(
            choices=[Choice.from_json(choice) for choice in stored.get("choices", [])],
            warnings=stored.get("warnings", []),
            k_scores=[(k, score) for k, score in stored.get("k_scores", [])],
            k_score_name=stored.get("k_score_name", ""),
            threshold_curve=[tuple(point) for point in stored.get("threshold_curve", [])],
            excluded_columns=stored.get("left_out", {}),
            reader_notes=stored.get("reading", []),
            constant_columns=stored.get("constant_columns", []),
            incomplete_row_count=stored.get("rows_with_gaps", 0),
            unassigned_row_count=stored.get("rows_without_cluster", 0),
            inputs=[(path, size) for path, size in stored.get("inputs", [])],
            center_shifts=stored.get("center_shifts", []),
        )
