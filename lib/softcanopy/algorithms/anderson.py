"""Anderson acceleration: extrapolate the fixed point from the last few iterates."""

import math
from dataclasses import dataclass, field

import numpy as np

from softcanopy.core.arrays import Floats, divide_safely

MAX_DEPTH = 10
MAX_HISTORY_VALUES = 20_000_000  # large parameter arrays get a shorter history
RIDGE = 1e-8  # keeps nearly parallel steps from amplifying rounding errors
QUANTIZATION_LEVELS = 32  # per step length
RELATIVE_ROUNDING_ERROR = 1e-14  # of one extrapolation
MAX_BOUNDARY_PROBABILITY = 1e-3


@dataclass(frozen=True)
class Anderson:
    """The most recent candidates and their plain updates, oldest first."""

    candidates: list[Floats] = field(default_factory=list)
    updates: list[Floats] = field(default_factory=list)

    def append_iterate(self, candidate: Floats, update: Floats) -> Anderson:
        """Return the history with one more iterate, truncated to its maximum depth."""
        depth = min(MAX_DEPTH, max(1, MAX_HISTORY_VALUES // (2 * candidate.size)))
        return Anderson([*self.candidates, candidate][-depth:], [*self.updates, update][-depth:])

    def restart_history(self) -> Anderson:
        """Return a history with only the last iterate."""
        return Anderson(self.candidates[-1:], self.updates[-1:])

    def extrapolate_centers(self, weights: Floats) -> Floats | None:
        """Return the combination of updates with the smallest residual; None before two exist.

        Residuals are weighted by the cluster `weights`, as they are in the objective.
        """
        if len(self.candidates) < 2:
            return None
        updates = np.stack(self.updates)
        scale = np.sqrt(divide_safely(weights, weights.max()))[:, None]
        steps = (updates - np.stack(self.candidates)) * scale
        step, differences = steps[-1].ravel(), np.diff(steps, axis=0).reshape(len(steps) - 1, -1)
        inverse_norms = divide_safely(1, np.linalg.norm(differences, axis=1))
        differences *= inverse_norms[:, None]
        normal_matrix = differences @ differences.T + RIDGE * np.eye(len(differences))
        coefficients = np.linalg.solve(normal_matrix, differences @ step) * inverse_norms
        correction = -np.tensordot(coefficients, np.diff(updates, axis=0), axes=1)
        # A saddle point is a fixed point too. An ascent direction leads to one, so it is reversed.
        is_ascent = ((correction * scale).ravel() + step) @ step < 0
        return np.asarray(updates[-1] - correction if is_ascent else updates[-1] + correction)


def quantize_centers(centers: Floats, movement: float) -> Floats:
    """Round extrapolated `centers` to a small fraction of the last step length, `movement`.

    Extrapolation amplifies the rounding errors of the sums, which depend on the input splits.
    Quantization removes that dependence unless a value lies on a grid boundary; where that is
    likely, `centers` is returned unchanged.
    """
    _, exponent = math.frexp(movement / (QUANTIZATION_LEVELS * math.sqrt(centers.shape[1])))
    spacing = math.ldexp(1, exponent - 1)
    total_error = centers.size * RELATIVE_ROUNDING_ERROR * np.abs(centers).max()
    if not movement or total_error > MAX_BOUNDARY_PROBABILITY * spacing:
        return centers
    return np.asarray(np.round(centers / spacing) * spacing)
