"""The result of an automatic choice."""

from dataclasses import dataclass, field, replace
from typing import Any

from softcanopy.core.diagnostics import Choice


@dataclass(frozen=True)
class Decision[Value]:
    """A chosen value, with the explanations that the caller adds to its diagnostics."""

    value: Value
    choices: list[Choice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    k_scores: list[tuple[int, float]] = field(default_factory=list)
    threshold_curve: list[tuple[float, float, float]] = field(default_factory=list)

    def with_value[Other](self, value: Other) -> Decision[Other]:
        """Return the same explanations with another value."""
        return Decision(value, self.choices, self.warnings, self.k_scores, self.threshold_curve)

    def merge(self, later: Decision[Any]) -> Decision[Value]:
        """Return this value, with the choices and warnings of `later` appended."""
        return replace(
            self, choices=self.choices + later.choices, warnings=self.warnings + later.warnings
        )
