"""Write a model's report and figures."""

import importlib.util
import json
from pathlib import Path

from softcanopy.core.files import write_atomically
from softcanopy.core.progress import get_listener
from softcanopy.errors import InputError
from softcanopy.jobs.artifacts.ownership import REPORT_FILE, check_file_ownership
from softcanopy.jobs.storage.registry import StorageRegistry
from softcanopy.models.base import Model
from softcanopy.models.files import MODEL_FILE
lazy from softcanopy.report.feature_statistics import Vocabulary
lazy from softcanopy.report.figures import draw_figures
lazy from softcanopy.report.page import render
lazy from softcanopy.report.plots.canvas import CREATOR

FIGURE_FORMATS = ("svg", "pdf")


def has_matplotlib() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def read_vocabulary(storages: StorageRegistry, path: str) -> Vocabulary:
    """Read one term a line; or, from a .json file, a list of terms or an object of indices."""
    if (content := storages.read_file(storages.resolve_path(path))) is None:
        raise InputError(f"cannot read {path}; `vocabulary=` names a file with one term a line")
    text = content.decode("utf-8-sig", "replace")
    if not path.lower().endswith(".json"):
        return [line.rstrip("\r") for line in text.removesuffix("\n").split("\n")]
    try:
        terms = json.loads(text)
        return terms if isinstance(terms, list) else {key: int(i) for key, i in terms.items()}
    except ValueError, TypeError, AttributeError:
        raise InputError(
            f'{path}: expected JSON such as ["a", "b"] or {{"a": 0, "b": 1}}'
        ) from None


def write_report(
    storages: StorageRegistry,
    out: str,
    model: Model,
    vocabulary: Vocabulary | None,
    threshold: float,
) -> str:
    """Write report.html in the output directory `out`, and return its path."""
    get_listener().start_stage("drawing the report")
    storage = storages.get_storage(out)
    directory = storage.resolve_path(out).removesuffix(f"/{MODEL_FILE}")
    check_file_ownership(storage, path := f"{directory}/{REPORT_FILE}")
    page = render(model, vocabulary=vocabulary, threshold=threshold)
    storage.write_files(directory, {REPORT_FILE: page.encode()})
    return path


def write_figures(directory: str, model: Model, file_format: str, threshold: float) -> None:
    """Write each figure as KIND.FORMAT. Only earlier figures of softcanopy are replaced."""
    if file_format not in FIGURE_FORMATS:
        raise InputError(f"`figure_format=` is {' or '.join(FIGURE_FORMATS)}, got {file_format!r}")
    if "://" in directory:
        raise InputError(f"`figures=` names a local directory, got {directory}")
    figures = {
        Path(directory, f"{kind}.{file_format}"): figure
        for kind, figure in draw_figures(model, threshold).items()
    }
    for path in figures:
        if path.exists() and CREATOR.encode() not in path.read_bytes():
            raise InputError(f"softcanopy did not write {path}; move it, or change `figures=`")
    Path(directory).mkdir(parents=True, exist_ok=True)
    for path, figure in figures.items():
        write_atomically(path, figure.to_bytes(file_format))
