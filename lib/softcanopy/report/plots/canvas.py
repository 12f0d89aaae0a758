"""The style of the matplotlib figures, and their conversion to inline SVG."""

import html
import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from softcanopy.report.markup import Html, render_figure

try:
    import matplotlib
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError(
        "the report needs matplotlib, from the extra `plot`: "
        'in the project\'s directory, run pip install ".[plot]"',
        name="matplotlib",
    ) from error

CREATOR = "softcanopy figure"  # in the metadata of saved figures
ACCENT, GRAY = "#5b7fa6", "#8a94a0"
# The light scheme. On the page, `render_svg` replaces these colors with CSS variables.
FOREGROUND, MUTED, BORDER, BACKGROUND = "#1c2128", "#59636e", "#d5dbe1", "#fefefe"
_VARIABLES = {
    FOREGROUND: "--foreground",
    MUTED: "--muted",
    BORDER: "--border",
    BACKGROUND: "--background",
}
WIDTH = 5.0  # inches: at this width 10-point text is legible on a phone
_SETTINGS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "softcanopy",  # so that the same model gives the same bytes
    "text.parse_math": False,
    "text.color": FOREGROUND,
    "font.size": 9.5,
    "axes.edgecolor": BORDER,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "xtick.color": BORDER,
    "ytick.color": BORDER,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
}
_style_lock = threading.Lock()


class ReportFigure(Figure):
    """A figure that a notebook displays even if pyplot's inline back end is not active."""

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png")

    def to_bytes(self, file_format: str) -> bytes:
        buffer = io.BytesIO()
        with use_report_style():
            options: Any = {"dpi": 150, "bbox_inches": "tight", "metadata": {"Creator": CREATOR}}
            self.savefig(buffer, format=file_format, **options)
        return buffer.getvalue()


@dataclass(frozen=True)
class Chart:
    axes: Axes
    title: str
    description: str  # the text alternative for screen readers
    caption: str

    def to_figure(self) -> ReportFigure:
        """Return the figure with its title drawn in it, for use outside the page."""
        assert isinstance(self.axes.figure, ReportFigure)
        self.axes.set_title(self.title, loc="left", pad=14)
        return self.axes.figure


def render_chart(chart: Chart | None) -> Html:
    if chart is None:
        return Html()
    return render_figure(chart.title, render_svg(chart.axes, chart.description), chart.caption)


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the process-wide rcParams under a lock, and restore them on exit."""
    with _style_lock, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support .* natively")
        yield


def create_axes(
    height: float, width: float = WIDTH, left: float = 0.7, bottom: float = 0.48
) -> Axes:
    """Create axes with fixed margins, in inches; automatic layout would draw the figure twice."""
    box = (left / width, bottom / height, 1 - (left + 0.15) / width, 1 - (bottom + 0.17) / height)
    axes = ReportFigure((width, height)).add_axes(box)
    axes.locator_params(nbins=4)
    return axes


def render_svg(axes: Axes, description: str) -> Html:
    assert isinstance(axes.figure, Figure)
    buffer = io.StringIO()
    axes.figure.savefig(buffer, format="svg", dpi=170, transparent=True)
    view_box = re.search(r'viewBox="[^"]*"', buffer.getvalue())
    assert view_box
    body = buffer.getvalue().partition("</metadata>")[2]
    body = re.sub(r"<[^>]*>\s*", lambda match: _rewrite_svg_tag(match[0].rstrip()), body)
    return Html(f'<svg role="img" aria-label="{html.escape(description)}" {view_box[0]}>{body}')


def _rewrite_svg_tag(element: str) -> str:
    """Shorten one SVG tag and substitute CSS variables. Text nodes never reach this function."""
    if element.startswith("<g "):
        element = re.sub(r' id="[^"]*"', "", element)  # group ids repeat across figures
    if element.startswith("<path "):
        element = re.sub(r' d="[^"]*"', lambda path: _round_path_coordinates(path[0]), element)
    for placeholder, variable in _VARIABLES.items():
        element = element.replace(f": {placeholder}", f": var({variable})")
    return re.sub(r"'DejaVu Sans'[^;\"]*", "system-ui, sans-serif", element)


def _round_path_coordinates(path: str) -> str:
    """Truncate coordinates to 0.1 point and remove optional whitespace."""
    return re.sub(r"\s+(?=[A-Za-z])(?!d=)|(?<=[A-Z]) |(?<=\.\d)\d+", "", path)
