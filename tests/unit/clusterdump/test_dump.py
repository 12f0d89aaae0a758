import csv
import io
import json
import struct
from decimal import ROUND_HALF_UP, Decimal, localcontext

import numpy as np
import pytest

from helpers.paths import MAHOUT_FILES
from helpers.sequence_writer import encode_sequence_file
from softcanopy.clusterdump import spool
from softcanopy.clusterdump.dump import write_dump
from softcanopy.clusterdump.notation import (
    format_cluster,
    format_java_double,
    format_three_decimals,
    format_vectors,
)
from softcanopy.errors import InputError
from softcanopy.mahout.clusters import read_clustered_points, read_clusters
from softcanopy.mahout.dictionary import read_dictionary
from softcanopy.mahout.records import ClusterRecord, PointRecord, Vector

TERMS = dict(enumerate(["apple", "banana", "cherry", "date", "elder", "fig"]))
OPTIONS = {
    "txt": {},
    "points.txt": {},
    "dictionary.txt": {"dictionary": TERMS, "num_words": 2},
    "substring.txt": {"substring": 20, "sample_points": 1},
    "csv": {"output_format": "CSV"},
    "jsonl": {"output_format": "JSON", "dictionary": TERMS},
}
CORRECTIONS = {"p0 = [1.000, 0.500]": "p0 = [0:1.000, 2:0.500]", "doc5 =]": "doc5 = []"}


def open_parts(pattern):
    return [
        (str(path), io.BytesIO(path.read_bytes())) for path in sorted(MAHOUT_FILES.glob(pattern))
    ]


def dump_to_string(*records, **options):
    stream = io.StringIO()
    write_dump(stream, *records, **options)
    return stream.getvalue()


def make_vector(*values, indices=None, size=None):
    indices = None if indices is None else np.array(indices)
    return Vector(size or len(values), np.array(values, float), indices)


CLUSTERS = [
    ClusterRecord(0, "fuzzy", 2.9, make_vector(1, 2)),
    ClusterRecord(1, "fuzzy", 0, make_vector(3, 4)),
]


@pytest.mark.parametrize("buffer_size", [spool.MAX_BUFFERED_BYTES, 100])
@pytest.mark.parametrize(
    "path", sorted(MAHOUT_FILES.glob("clusterdump/*_*")), ids=lambda path: path.name
)
def test_output_matches_mahout_except_for_its_bugs(monkeypatch, path, buffer_size):
    monkeypatch.setattr(spool, "MAX_BUFFERED_BYTES", buffer_size)
    job, variant = path.name.split(".", 1)
    clusters = read_clusters(open_parts(f"{job}/*-final/part-*")).in_file_order
    points = read_clustered_points(
        [] if variant == "txt" else open_parts(f"{job}/clusteredPoints/p*")
    )
    expected = path.read_bytes().decode()
    for bug, correction in CORRECTIONS.items():
        expected = expected.replace(bug, correction)
    assert dump_to_string(clusters, points, **OPTIONS[variant]) == expected


def test_three_decimals_round_as_java_does():
    values = [0.0625, 1.0005, -1.0005, -0.0001, 0.00049, 1e23, np.nan, -np.inf]
    expected = f"0.063 1.001 -1.001 -0.000 0.000 {10**23}.000 NaN -Infinity"
    assert format_three_decimals(np.array(values)) == expected.split()


def test_three_decimals_match_decimal_arithmetic_around_ties():
    rng = np.random.default_rng(0)
    ties = (rng.integers(-(10 ** rng.integers(1, 13, 5000)), 10**4) + 0.5) / 1000
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    with localcontext(rounding=ROUND_HALF_UP):
        expected = [f"{Decimal(repr(value)):.3f}" for value in values.tolist()]
    assert format_three_decimals(values) == expected


def test_doubles_are_formatted_as_in_java():
    values = [0, np.float64(1), 0.001, -0.00012, 9999999, 1e7, 12345678.5, 1e-300, np.nan, np.inf]
    expected = "0.0 1.0 0.001 -1.2E-4 9999999.0 1.0E7 1.23456785E7 1.0E-300 NaN Infinity"
    assert [format_java_double(value) for value in values] == expected.split()


def format_vector(vector, terms=None):
    return format_vectors([make_vector(7, 0, 8), vector], terms)[1]


def test_indices_are_printed_unless_entries_are_contiguous():
    assert format_vector(make_vector(1, 0, 2)) == "[0:1.000, 2:2.000]"
    assert format_vector(make_vector(1, 2, 0)) == "[1.000, 2.000]"
    assert format_vector(make_vector(0, 0)) == "[]"
    assert format_vector(make_vector(1, 2, indices=[0, 1])) == "[1.000, 2.000]"
    assert format_vector(make_vector(1, indices=[0], size=2**31 - 1)) == "[0:1.000]"
    assert format_vector(make_vector(1, 2), {1: "b"}) == "[0:1.000, b:2.000]"


def test_kmeans_prefixes():
    clusters = [ClusterRecord(7, "kmeans", 1, make_vector(1), None, flag) for flag in (False, True)]
    assert [format_cluster(cluster)[:4] for cluster in clusters] == ["CL-7", "VL-7"]


def test_points_need_no_distance_name_or_vector():
    points = [PointRecord(0, 1, name="row 1"), PointRecord(0, 0.5, vector=make_vector(1, 2))]
    assert dump_to_string(CLUSTERS, points).splitlines() == [
        "SC-0{n=2 c=[1.000, 2.000] r=[]}",
        "\tWeight : [props - optional]:  Point:",
        "\t1.0: row 1",
        "\t0.5: [1.000, 2.000]",
        "SC-1{n=0 c=[3.000, 4.000] r=[]}",
    ]


def test_json_needs_no_dictionary():
    text = dump_to_string(CLUSTERS, [PointRecord(0, 1, name='é"\n')], output_format="json")
    first, second = map(json.loads, text.splitlines())
    assert first["top_terms"] == []
    assert second["points"] == []
    assert first["points"][0]["vector_name"] == 'é"\n'


def test_top_terms_skip_zeros_and_nan_and_break_ties_by_index():
    cluster = ClusterRecord(0, "canopy", 1, make_vector(-1, 1e-5, 0, np.nan, 1e-5))
    terms = json.loads(dump_to_string([cluster], output_format="JSON", dictionary=TERMS))[
        "top_terms"
    ]
    assert [term["term"] for term in terms] == ["banana", "elder", "apple"]


def test_csv_names_are_quoted_and_formulas_escaped():
    names = ["=1+1", "@a", "-x,y", "-1.5", 'say "a"\nb']
    text = dump_to_string(
        CLUSTERS, [PointRecord(1, 1, name=name) for name in names], output_format="CSV"
    )
    assert list(csv.reader(io.StringIO(text))) == [["1", "'=1+1", "'@a", "'-x,y", *names[3:]]]


@pytest.mark.parametrize("option", [{"output_format": "GRAPH_ML"}, {"sample_points": -1}])
def test_invalid_options_are_rejected(option):
    with pytest.raises(InputError, match="^(unsupported dump format|`sample_points=` must)"):
        dump_to_string(CLUSTERS, **option)


def test_text_dictionary():
    assert read_dictionary(open_parts("clusterdump/dictionary.txt")) == TERMS


def test_text_dictionary_skips_its_header():
    commented = io.BytesIO(b"1\r\n#term\tdoc freq\tidx\r\n#tag\t5\t9\r\n\r\n")
    assert read_dictionary([("d", commented)]) == {9: "#tag"}


def test_malformed_text_dictionary_is_rejected():
    with pytest.raises(InputError, match="d, line 2: expected a term"):
        read_dictionary([("d", io.BytesIO(b"1\napple 1 0\n"))])


def test_sequence_file_dictionary():
    indices = [struct.pack(">i", index) for index in TERMS]
    data = encode_sequence_file(
        indices, TERMS.values(), value_class="org.apache.hadoop.io.IntWritable"
    )
    assert read_dictionary([("d", io.BytesIO(data))], "sequencefile") == TERMS
    with pytest.raises(InputError, match="add .dictionary_type=.sequencefile"):
        read_dictionary([("d", io.BytesIO(data))])
