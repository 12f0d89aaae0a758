import json

import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer

import softcanopy
from helpers.cli import get_cli_error, run_cli_successfully

TEXTS = ["apple pear plum", "apple pear", "bolt nut screw", "bolt nut"] * 10
VECTORIZER = CountVectorizer()
COUNTS = VECTORIZER.fit_transform(TEXTS)
TERMS = VECTORIZER.get_feature_names_out()
INDICES = {term: int(index) for term, index in VECTORIZER.vocabulary_.items()}


def write_documents(directory, zero_based=True):
    path = directory / "documents.svm"
    dump_svmlight_file(COUNTS, [0] * len(TEXTS), str(path), zero_based=zero_based)
    return path


@pytest.mark.parametrize("vocabulary", [TERMS, INDICES], ids=["list", "mapping"])
def test_summary_lists_top_terms(vocabulary):
    summary = softcanopy.cluster(COUNTS, 2, measure="cosine").summary(vocabulary)
    term_sets = sorted(sorted(text.split("; ")) for text in summary["traits"])
    assert term_sets == [["apple", "pear", "plum"], ["bolt", "nut", "screw"]]


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize(
    ("name", "content"),
    [("terms.txt", "\ufeff" + "\r\n".join(TERMS)), ("terms.json", json.dumps(INDICES))],
    ids=["text", "json"],
)
def test_report_lists_top_terms(tmp_path, out, zero_based, name, content):
    (tmp_path / name).write_text(content)
    documents = write_documents(tmp_path, zero_based)
    options = ("-k", 2, "-dm", "cosine", "--vocabulary", tmp_path / name)
    run_cli_successfully("cluster", documents, "-o", out, *options)
    page = (out / "report.html").read_text()
    assert "<bdi>plum</bdi></td>" in page
    assert "<bdi>screw</bdi></td>" in page


def test_a_short_vocabulary_is_refused(tmp_path, out):
    run_cli_successfully("cluster", write_documents(tmp_path), "-k", 2, "-o", out, "--no-report")
    (terms := tmp_path / "terms.txt").write_text("apple\nbolt\n")
    error = get_cli_error("report", out, "--vocabulary", terms)
    assert "--vocabulary has 2 terms and the input 6 columns" in error
