"""The files of a stored model: their names, how they are recognized, and their replacement."""

import json
from collections.abc import Mapping
from pathlib import Path

from softcanopy.core.files import FileContent, write_atomically
from softcanopy.errors import InputError
from softcanopy.models.data_sample import DATA_SAMPLE_FILE

MODEL_FILE = "model.json"
# The keys that identify each file as softcanopy's, in every format.
REQUIRED_KEYS = {
    MODEL_FILE: {"format", "kind", "measure", "features", "scaling", "centers"},
    DATA_SAMPLE_FILE: {"format", "sample", "mean", "deviation", "ambiguous"},
}


def is_model_file(name: str, content: bytes) -> bool:
    """Return whether softcanopy wrote `content` as the file `name`, a key of `REQUIRED_KEYS`."""
    try:
        return REQUIRED_KEYS[name].issubset(dict(json.loads(content)))
    except ValueError, TypeError:
        return False


def write_model_files(out: Path, files: Mapping[str, FileContent]) -> None:
    """Write `files` in the directory `out`, or only the model if `out` ends in ".json"."""
    directory, paths = out, {name: out / name for name in (DATA_SAMPLE_FILE, MODEL_FILE)}
    if out.suffix == ".json":
        directory, paths = out.parent, {MODEL_FILE: out}
    for name, path in paths.items():
        if path.exists() and path.stat().st_size and not is_model_file(name, path.read_bytes()):
            raise InputError(f"softcanopy did not write {path}, and will not replace it")
    directory.mkdir(parents=True, exist_ok=True)
    for name, path in paths.items():
        if name in files:
            write_atomically(path, files[name])
        else:  # an existing sample belongs to another model
            path.unlink(missing_ok=True)
