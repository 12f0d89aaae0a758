import os
import re
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softcanopy
from helpers.paths import PENGUINS
from softcanopy.core.diagnostics import Choice, Diagnostics
from softcanopy.models.data_sample import AmbiguousRow
from softcanopy.report.markup import format_number
from softcanopy.report.overlap import find_overlapping_pairs
from softcanopy.report.page import render
from softcanopy.report.report_data import ReportData
from softcanopy.report.scored_sample import Ranking

pytestmark = [
    pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning", "error:Glyph"),
]
SPECIAL_NAMES = ["<script>x</script>", r"$\frac$ & $", "_hidden", "身長", 'a"b: #010101', "ارتفاع"]


class Page(HTMLParser):
    """A rendered report, parsed into elements and text."""

    def __init__(self, model):
        super().__init__()
        self.html, self.elements, self.texts, self.svg_texts = render(model), [], [], []
        self.feed(self.html)
        self.text = " ".join(self.texts)
        self.svg_labels = [
            attributes["aria-label"] for name, attributes in self.elements if name == "svg"
        ]

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))

    def handle_data(self, text):
        if self.lasttag != "style":
            (self.svg_texts if self.lasttag == "text" else self.texts).append(text)


class Taxicab:
    def distance(self, a, b):
        return np.abs(a - b).sum(axis=-1)


def make_points(rows=300, columns=4):
    rng = np.random.default_rng(0)
    return 4 * rng.normal(size=(3, columns))[np.arange(rows) % 3] + rng.normal(size=(rows, columns))


def add_missing_values(points):
    points[10::7, 0] = points[11] = np.nan
    return points


def make_documents(width):
    """Each of three topics has five columns of its own, among many rare ones."""
    rng, rows = np.random.default_rng(0), np.arange(300).repeat(10)
    topic_columns = 1000 * (rows % 3 + 1) + np.tile(np.arange(10), 300)
    columns = np.where(topic_columns % 10 < 5, topic_columns, rng.integers(width, size=len(rows)))
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(300, width))


def fit_model(points, k=3, **settings):
    return softcanopy.fuzzy_kmeans(points, points[:k], max_iter=4, accelerate=False, **settings)


@pytest.fixture(scope="module")
def penguins():
    return softcanopy.cluster(pd.read_csv(PENGUINS).drop(columns="year"), 3)


MODELS = {
    "one cluster": lambda: fit_model(make_points(), 1),
    "one row": lambda: fit_model(make_points(1), 1),
    "equal rows": lambda: fit_model(np.ones((9, 7)), 2),
    "100 clusters": lambda: fit_model(make_points(1000), 100),
    "1,000 clusters": lambda: fit_model(make_points(5000, 17), 1000, scale="rows"),
    "one column": lambda: fit_model(make_points(columns=1)),
    "2,000 columns": lambda: fit_model(make_points(100, 2000).cumsum(axis=1), 16),
    "missing values in two columns": lambda: fit_model(
        add_missing_values(make_points(columns=2)), scale="minmax"
    ),
    "missing values in profiles": lambda: fit_model(
        add_missing_values(make_points(columns=17)), scale="rows"
    ),
    "huge values": lambda: fit_model(make_points() * 1e140),
    "tiny values": lambda: fit_model(make_points(columns=2) * 1e-140),
    "far from the origin": lambda: fit_model(make_points() + 1e12),
    "dense cosine": lambda: fit_model(make_points(), measure="cosine"),
    "manhattan": lambda: fit_model(make_points(), measure="manhattan", scale="standard"),
    "sparse, scaled": lambda: fit_model(make_documents(5000), scale="standard"),
    "canopies": lambda: softcanopy.find_canopies(add_missing_values(make_points())),
    "sparse canopies": lambda: softcanopy.find_canopies(
        make_documents(5000), 0.8, 0.7, measure="cosine"
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("stored_as", ["out", "alone.json"])
def test_any_model_gives_a_small_self_contained_page(name, stored_as, tmp_path):
    MODELS[name]().save(tmp_path / stored_as)
    model = softcanopy.load(tmp_path / stored_as)
    page = Page(model)
    assert len(page.svg_labels) >= (4 if model.data_sample and model.k > 1 else 2)
    assert all(page.svg_labels)
    assert ("only its centers show" in page.text) == (model.data_sample is None)
    assert len(page.html.encode()) < 1_500_000
    assert not re.search(r"\b(nan|inf|None)\b", page.text)
    for element, attributes in page.elements:
        assert element != "script"
        for key in attributes.keys() & {"src", "href", "xlink:href"}:
            assert attributes[key].startswith(("data:", "#"))


def test_clusters_are_described_in_input_names_and_units(penguins):
    text, heaviest = Page(penguins).text, penguins.centers[:, 3].argmax()
    assert re.search(rf"▲ +body_mass_g +{penguins.centers[heaviest, 3]:,.0f} +vs 4,202", text)
    assert f"{penguins.sizes[heaviest]}" in text
    assert "Fuzzy silhouette" in text


def test_shows_choices_scores_warnings_and_convergence():
    notes = Diagnostics(
        [Choice("k", 3, "it scored best", "k")], ["centers merged"], [(2, 1), (3, 2)]
    )
    page = Page(replace(fit_model(make_points()), notes=notes, validity={"xie_beni": None}))
    assert "k = 3 it scored best k=" in page.text
    assert "Centers merged" in page.text
    assert any("k from 2 to 3" in label for label in page.svg_labels)
    assert any("centers moved" in label for label in page.svg_labels)
    assert "Xie" not in page.text


@pytest.mark.parametrize("pair", [SPECIAL_NAMES[:2], SPECIAL_NAMES[2:4], SPECIAL_NAMES[4:]])
def test_names_and_ids_are_escaped(pair):
    model = replace(fit_model(make_points(columns=2)), features=tuple(pair))
    ambiguous = [AmbiguousRow(7, (0, 1), (0.5, 0.4), "<td><img src=x>")]
    notes = Diagnostics(warnings=["<img src=y>"], inputs=[("<img src=z>\udcff.csv", 1)])
    page = Page(
        replace(
            model, data_sample=replace(model.data_sample, ambiguous_rows=ambiguous), notes=notes
        )
    )
    assert set(pair) <= set(page.texts) & set(page.svg_texts)
    assert "<td><img src=x>" in page.texts
    assert not {"script", "img"} & {name for name, _ in page.elements}


def test_only_ordered_columns_get_profiles():
    def count_panels(points, **settings):
        return sum("Profile" in label for label in Page(fit_model(points, **settings)).svg_labels)

    points = make_points(columns=12)
    assert count_panels(points) == 0
    assert count_panels(points, scale="rows") == count_panels(points.cumsum(axis=1)) == 3
    assert count_panels(pd.DataFrame(points, columns=[f"t{5 * i}" for i in range(12)])) == 3


def test_a_billion_sparse_columns_stay_sparse():
    model = fit_model(make_documents(10**9), measure="cosine", m=1.1)
    tracemalloc.start()
    try:
        text, (_, peak) = Page(model).text, tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50e6
    assert all(re.search(rf"▲ +column {topic}00[0-4] ", text) for topic in (1, 2, 3))


def test_an_unresolved_measure_leaves_the_rows_uncolored(tmp_path):
    fit_model(make_points(), measure=Taxicab).save(tmp_path)
    text = Page(softcanopy.load(tmp_path)).text
    assert f"-dm {Taxicab.__module__}:Taxicab" in text
    assert "What sets each cluster apart" in text
    assert "-dm" not in Page(softcanopy.load(tmp_path, measure=Taxicab)).text


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_projection_uses_the_principal_components(layout):
    points = make_points(columns=30)
    left, lengths, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    projection = ReportData.from_model(fit_model(layout(points))).projection
    actual, expected = abs(projection.points), abs(left[:, :2] * lengths[:2])
    assert_allclose(actual / actual.max(), expected / expected.max(), atol=1e-5)


def test_an_outlier_does_not_set_the_map_limits():
    points = make_points(columns=2)
    model = fit_model(points)
    points[-1] = 1e4
    outlying = replace(model, data_sample=replace(model.data_sample, points=points))
    assert "Outside the frame: 1 distant row." in Page(outlying).text


def test_overlap_counts_a_pair_in_either_order():
    best, second = np.array([[0, 1, 1, 2, 2], [1, 0, 2, 1, 0]])
    ranking = Ranking(best, np.ones(5), second, shared=np.array([1, 1, 1, 0, 0], dtype=bool))
    pairs, counts, shares = find_overlapping_pairs(ranking, 3)
    assert (pairs.tolist(), counts.tolist()) == ([[0, 1], [1, 2]], [2, 1])
    assert_allclose(shares, [2 / 3, 1 / 4])


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [(5076.3, 800, "5,076"), (43.92, 5.5, "43.9"), (-1e-9, 1, "0.00"), (2.5e-12, 0, "2.5e-12")],
)
def test_numbers_are_rounded_relative_to_the_spread(value, spread, text):
    assert format_number(value, spread) == text


def test_matplotlib_settings_are_ignored_and_preserved(penguins):
    page = render(penguins)
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        assert render(penguins) == page
        assert matplotlib.rcParams["svg.fonttype"] == "path"


def test_without_matplotlib_the_import_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import softcanopy.report.page"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in result.stderr


# The report allows no scripts, so a page around it does the measuring.
PHONE_PAGE = """<iframe src="report.html" width="360" height="640" onload="
  const page = this.contentDocument, root = page.documentElement;
  const widths = [...page.querySelectorAll('svg')].map(svg => svg.getBoundingClientRect().width);
  const style = selector => this.contentWindow.getComputedStyle(page.querySelector(selector));
  document.body.textContent = [
    'figures', widths.filter(width => width > 280).length,
    'overflow', root.scrollWidth - root.clientWidth,
    'background', style('body').backgroundColor,
    'foreground', style('svg text[style*=--foreground]').fill,
  ].join(' ')"></iframe>"""


@pytest.mark.browser
def test_a_narrow_dark_viewport_shows_every_figure_without_horizontal_scrolling(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    names = ("x" * 200, *SPECIAL_NAMES)
    page = Page(replace(fit_model(make_points(columns=len(names)), scale="rows"), features=names))
    (tmp_path / "report.html").write_text(page.html, encoding="utf-8")
    (tmp_path / "phone.html").write_text(PHONE_PAGE)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files "
        "--blink-settings=preferredColorScheme=0 --dump-dom"
    ).split()
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root otherwise
    profile, url = f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "phone.html").as_uri()
    output = subprocess.run(
        [chromium, *flags, profile, url], capture_output=True, text=True, timeout=120
    ).stdout
    assert f"figures {len(page.svg_labels)} overflow 0 " in output
    assert "background rgb(20, 24, 29) foreground rgb(230, 234, 238)" in output
