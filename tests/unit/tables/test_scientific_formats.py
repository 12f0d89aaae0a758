"""Matrix Market, ARFF, word vectors, GEO, and files with one point a column."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import arff, mmwrite

from helpers.tables import load_table, save_file
from softcanopy.errors import InputError

MATRIX = np.array([[1.5, 0, 2], [0, 0, 0], [0, -3, 0], [4, 0, 0]])
ARFF_HEADER = """% A comment
@RELATION 'my plants'
@attribute 'leaf height' REAL
@attribute kind{1,'b c'}
@attribute mass integer % in grams

@DATA
"""
GEO_TABLE = "ID_REF\tIDENTIFIER\tGSM1\tGSM2\tGene size\n7\t5'\"a\t1.5\tnull\t9\n8\tb\t3\t4\t9\n"


def stack_sparse(table):
    return sparse.vstack([block.points for block in table.blocks]).toarray()


@pytest.mark.parametrize("transpose", [False, True])
def test_coordinate_matrix_stays_sparse(tmp_path, transpose):
    mmwrite(tmp_path / "a.mtx", sparse.coo_array(MATRIX.T if transpose else MATRIX))
    path = save_file(tmp_path, gzip.compress((tmp_path / "a.mtx").read_bytes()))
    assert_array_equal(stack_sparse(load_table(path, transpose=transpose)), MATRIX)


def test_symmetric_pattern_matrix(tmp_path):
    content = "%%MatrixMarket matrix coordinate pattern symmetric\r\n%\r\n2 2 1\r\n2 1\r\n"
    assert stack_sparse(load_table(save_file(tmp_path, content))).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("real general\n2 2 2\n1 1 1\n", "not a valid Matrix Market"),
        ("real general\n2 2 1\n3 1 1\n", "not a valid Matrix Market"),
        ("real general\n2 2 99999999999\n1 1 1\n", "too short"),
        ("real general\n2 2 1\n2 1 nan\n", "row 2: .*finite"),
        ("complex general\n1 1 1\n1 1 1 1\n", "complex matrix"),
    ],
)
def test_invalid_matrix_market(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        load_table(save_file(tmp_path, f"%%MatrixMarket matrix coordinate {body}"))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", np.save),
        ("a.mtx", mmwrite),
        ("a.txt", np.savetxt),
        ("a.parquet", lambda path, values: pd.DataFrame(values).add_prefix("s").to_parquet(path)),
    ],
)
def test_dense_formats_are_transposed(tmp_path, name, save):
    save(tmp_path / name, np.ascontiguousarray(MATRIX.T))
    assert_array_equal(load_table(tmp_path / name, transpose=True).points, MATRIX)


def test_transposition_swaps_the_header_and_the_row_labels(tmp_path):
    path = save_file(tmp_path, "gene,s1,s2,s3\nbrca,1,2,NA\ntp53,4,5,6\nmyc,7,8,9\n")
    table = load_table(path, transpose=True, ignore=("tp53",))
    assert table.schema.features == ("brca", "myc")
    assert table.get_column("name") == ["s1", "s2", "s3"]
    assert_array_equal(table.points, [[1, 7], [2, 8], [np.nan, 9]])


def test_svmlight_is_not_transposed(tmp_path):
    with pytest.raises(InputError, match="transpose=True.*does not apply"):
        load_table(save_file(tmp_path, "1 2:3\n"), transpose=True)


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,'b c',?\n% a comment\n0, 1, 7\n",
        "{0 1.5, 1 'b c', 2 ?}\n{2 7}\n",
        '1.5\t"b c"\t?\r\n\r\n{2 7}',
    ],
)
def test_arff(tmp_path, rows):
    table = load_table(save_file(tmp_path, ARFF_HEADER + rows))
    assert table.schema.features == ("leaf height", "mass")
    assert_array_equal(table.points, [[1.5, np.nan], [0, 7]])
    assert table.get_column("kind") == ["b c", "1"]


def test_arff_agrees_with_scipy(tmp_path):
    header = "@relation r\n@attribute a real\n@attribute b numeric\n@data\n"
    path = save_file(tmp_path, header + "".join(f"{i / 7},{i % 9}e-1\n" for i in range(500)))
    assert load_table(path, split_bytes=999).points.tolist() == [
        list(row) for row in arff.loadarff(path)[0].tolist()
    ]


def test_wide_sparse_arff_stays_sparse(tmp_path):
    attributes = "".join(f"@attribute word{index} numeric\n" for index in range(20_000))
    content = f"@relation r\n@attribute c {{p,q}}\n{attributes}@data\n{{0 q, 3 2}}\n{{}}\n"
    table = load_table(save_file(tmp_path, content))
    assert dict(table.blocks[0].points.todok().items()) == {(0, 2): 2}
    assert table.get_column("c") == ["q", "p"]


@pytest.mark.parametrize("row", ["1,1", "x,1,2", "{3 1}", "{0 1, 0 2}", "{0 1, 2", "{0 1"])
def test_invalid_arff_row_names_its_line(tmp_path, row):
    with pytest.raises(InputError, match="line 9: "):
        load_table(save_file(tmp_path, f"{ARFF_HEADER}1,1,1\n{row}\n"))


@pytest.mark.parametrize("shape", ["7 3\n", ""])
def test_any_token_is_a_word(tmp_path, shape):
    words = ["the", "#", '"', "total", "1990", "NA", ","]
    content = shape + "".join(f"{word} -0.5 {i}.25 1e-3 \n" for i, word in enumerate(words))
    table = load_table(save_file(tmp_path, content))
    assert table.points[:, 1].tolist() == [i + 0.25 for i in range(7)]
    assert table.get_column("word" if shape else "column_1") == words


def test_node_numbers_of_word2vec_are_not_features(tmp_path):
    table = load_table(save_file(tmp_path, "2 2\n17 0.5 1.5\n4 2.5 3.5\n"))
    assert table.points.tolist() == [[0.5, 1.5], [2.5, 3.5]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("preamble", "kind"),
    [
        ('!Series_title\t"A\n!Sample_count\t1\t2\n', "series_matrix"),
        ("^DATASET = GDS1\n", "dataset"),
    ],
)
def test_geo_tables(tmp_path, preamble, kind, line_end):
    content = f"{preamble}!{kind}_table_begin\n{GEO_TABLE}!{kind}_table_end\n"
    table = load_table(save_file(tmp_path, content.replace("\n", line_end)))
    assert table.schema.features == ("GSM1", "GSM2")
    assert_array_equal(table.points, [[1.5, np.nan], [3, 4]])
    assert table.get_column("ID_REF") == ["7", "8"]


@pytest.mark.parametrize("preamble", ["", "^SERIES = GSE1\n"])
def test_soft_file_of_several_tables_is_rejected(tmp_path, preamble):
    sample = "^SAMPLE = GSM1\n!sample_table_begin\nID_REF\tVALUE\na\t1\n!sample_table_end\n"
    with pytest.raises(InputError, match="several tables"):
        load_table(save_file(tmp_path, preamble + sample * 2))


def test_world_bank_missing_values(tmp_path):
    table = load_table(save_file(tmp_path, "Country,2019 [YR2019]\nA,..\nB,..\nC,1.5\n"))
    assert_array_equal(table.points, [[np.nan], [np.nan], [1.5]])


@pytest.mark.parametrize(
    ("corner", "names"), [("", range(30)), ("", range(100, 400, 10)), ("gene", range(1, 31))]
)
def test_transposed_table_with_few_rows_has_a_numeric_header(tmp_path, corner, names):
    points = np.random.default_rng(0).normal(size=(30, 3)).round(3)
    lines = [[corner, *names], *([name, *row] for name, row in zip("abc", points.T, strict=True))]
    path = save_file(tmp_path, "".join(",".join(map(str, line)) + "\n" for line in lines))
    assert_array_equal(load_table(path, transpose=True).points, points)
