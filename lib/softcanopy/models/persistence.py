"""Loading model.json. It is plain data: loading never imports or runs anything that it names."""

import json
import os
from pathlib import Path
from typing import Any

from softcanopy.distances.measures import Measure, UnresolvedMeasure, get_measure
from softcanopy.errors import InputError
from softcanopy.models.base import FORMAT, Model
from softcanopy.models.canopy import CanopyModel
from softcanopy.models.data_sample import DATA_SAMPLE_FILE, DataSample
from softcanopy.models.files import MODEL_FILE
from softcanopy.models.fuzzy import FuzzyModel
from softcanopy.models.shaped import ConnectedModel, EllipsoidModel

MODEL_CLASSES: dict[str, type[Model]] = {
    cls.kind: cls for cls in (CanopyModel, FuzzyModel, EllipsoidModel, ConnectedModel)
}


def load(out: str | os.PathLike[str], *, measure: Any = None) -> Any:
    """Load a stored model.

    Parameters
    ----------
    out : path
        An output directory, or a model file.
    measure : class, instance or str, optional
        The custom measure that the model was fitted with. Such a model scores points only if
        the measure is given again.

    Returns
    -------
    FuzzyModel or CanopyModel

    Raises
    ------
    InputError
        If the file is unreadable, damaged, or from a later version.
    """
    path = Path(out) / MODEL_FILE if Path(out).is_dir() else Path(out)
    try:
        sample_path = path.with_name(DATA_SAMPLE_FILE)
        has_sample = path.name == MODEL_FILE and sample_path.exists()
        contents = path.read_bytes(), sample_path.read_bytes() if has_sample else None
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return parse_model(str(path), contents[0], measure, contents[1])


def parse_model(
    path: str, content: bytes, measure: Any = None, sample_content: bytes | None = None
) -> Model:
    """Return the model in `content`; `path` names the file in errors."""
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise InputError(f"{path} has format {stored['format']}; upgrade softcanopy to read it")
        if (model_class := MODEL_CLASSES.get(stored["kind"])) is None:
            raise InputError(
                f"{path} holds a model of unknown kind {stored['kind']!r}; this version of "
                f"softcanopy reads {', '.join(MODEL_CLASSES)}"
            )
        fields = model_class.decode_fields(
            stored, _resolve_measure(path, stored["measure"], measure)
        )
        if sample_content is not None:
            fields["data_sample"] = DataSample.from_json(
                json.loads(sample_content), stored["width"]
            )
        return model_class(**fields)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not a softcanopy model ({error!r})") from None


def _resolve_measure(path: str, stored_name: str, requested: Any) -> Measure:
    stored = get_measure(stored_name, trusted=False)
    if requested is None:
        return stored
    measure = get_measure(requested)
    if not isinstance(stored, UnresolvedMeasure) and measure != stored:
        raise InputError(f"{path} was made with {stored.name} distance, not {measure.name}")
    return measure
