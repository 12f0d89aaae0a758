"""The state file of a clusters directory: the solver's checkpoint, and the run's fingerprint."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from softcanopy.core import serialization
from softcanopy.core.arrays import Points, is_sparse
from softcanopy.core.schema import Schema
from softcanopy.preprocessing.profile import DataProfile
from softcanopy.version import VERSION
lazy from softcanopy.pipeline.fuzzy_start import Checkpoint

STATE_FORMAT = 1


@dataclass
class Fingerprint:
    """What must be unchanged for a run to resume from a checkpoint."""

    parameters: dict[str, Any]
    inputs: list[list[Any]]  # each file's path and size
    data: dict[str, Any] | None = None  # known once the input has been profiled

    @classmethod
    def from_schema(cls, parameters: dict[str, Any], schema: Schema) -> Fingerprint:
        stored_parameters = json.loads(json.dumps(parameters, default=float))
        return cls(stored_parameters, [[file.path, file.size] for file in schema.files])

    def add_profile(self, profile: DataProfile) -> None:
        """Record checksums of the values, which detect an edit that kept a file's size."""
        mean, std = profile.statistics.mean, profile.statistics.std
        coefficients = np.sqrt(np.arange(len(mean)) + 1)
        self.data = {
            "rows": profile.row_count,
            "sample": compute_checksum(profile.sample.points),
            "sums": [float(coefficients @ np.abs(mean)), float(coefficients @ std)],
        }

    def encode_state(self, checkpoint: Checkpoint | None = None) -> Iterator[bytes]:
        fields = {"format": STATE_FORMAT, "version": VERSION, "parameters": self.parameters}
        header = json.dumps(fields | {"inputs": self.inputs, "data": self.data}).encode()
        # The base64 text can be hundreds of megabytes long, so it bypasses the JSON encoder.
        yield header[:-1] + b', "loop": '
        if checkpoint:
            yield from chain([b'"'], serialization.iter_text(checkpoint), [b'"}'])
        else:
            yield b"null}"

    def find_difference(self, state: dict[str, Any]) -> str | None:
        """Describe the first difference from the run that wrote `state`, or return None."""
        if (state.get("format"), state.get("version")) != (STATE_FORMAT, VERSION):
            return f"the run was started by softcanopy {state.get('version')}"
        for name, value in self.parameters.items():
            if (stored_value := state["parameters"].get(name)) != value:
                return f"the parameter {name} was {stored_value} and is now {value}"
        if self.inputs != state["inputs"]:
            changed = set(map(tuple, self.inputs)) ^ set(map(tuple, state["inputs"]))
            return f"the input has changed ({min(changed)[0] if changed else 'its order'})"
        if self.data and not (
            all(self.data[key] == state["data"][key] for key in ("rows", "sample"))
            # Runners add in different orders, so the sums may differ by rounding.
            and np.allclose(self.data["sums"], state["data"]["sums"], rtol=1e-12, atol=0)
        ):
            return "the input's values have changed"
        return None


def decode_checkpoint(state: dict[str, Any]) -> Checkpoint:
    checkpoint: Checkpoint = serialization.from_text(state["loop"])
    return checkpoint


def compute_checksum(points: Points) -> int:
    values = points.data if is_sparse(points) else points
    return zlib.crc32(np.ascontiguousarray(values).data)
