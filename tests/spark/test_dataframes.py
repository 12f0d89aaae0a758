"""`softcanopy.spark` in a user's own session."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import softcanopy
import softcanopy.spark
from helpers.paths import PENGUINS
from helpers.points import make_blobs

linalg = pytest.importorskip("pyspark.ml.linalg")
sql = pytest.importorskip("pyspark.sql")

pytestmark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore::FutureWarning")]

POINTS = make_blobs(600, 3, 3, seed=2)[0]


@pytest.fixture(scope="module")
def session():
    builder = sql.SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
    with builder.config("spark.driver.host", "127.0.0.1").getOrCreate() as spark:
        yield spark


def assert_same_centers(model, expected):
    assert_allclose(*(np.sort(m.centers, axis=0) for m in (model, expected)), atol=1e-2)


def test_numeric_columns_match_the_pandas_result(session):
    frame = pd.read_csv(PENGUINS).drop(columns="year")
    dataframe = session.read.csv(str(PENGUINS), header=True, inferSchema=True, nullValue="NA")
    model = softcanopy.spark.cluster(dataframe.drop("year"), 3)
    expected = softcanopy.cluster(frame, 3)
    assert model.features == expected.features
    assert_allclose(model.centers, expected.centers, rtol=1e-6)


def test_assign_adds_the_models_scores(session):
    frame = pd.read_csv(PENGUINS).drop(columns="year")
    model = softcanopy.cluster(frame, 3)
    dataframe = session.read.csv(str(PENGUINS), header=True, inferSchema=True, nullValue="NA")
    dataframe = dataframe.withColumnRenamed("species", "Cluster")
    rows = softcanopy.spark.assign(model, dataframe, memberships=True).collect()
    assert [row.Cluster_input for row in rows] == frame["species"].tolist()
    assert [-1 if r.cluster is None else r.cluster for r in rows] == model.predict(frame).tolist()
    memberships = [row.memberships or [np.nan] * 3 for row in rows]
    assert_allclose(memberships, model.memberships(frame))
    assert [bool(row.outlier) for row in rows] == model.detect_outliers(frame).tolist()


@pytest.mark.parametrize(
    "to_vector",
    [
        np.ndarray.tolist,
        linalg.Vectors.dense,
        lambda row: linalg.Vectors.sparse(3, dict(enumerate(row))),
        lambda row: (
            linalg.Vectors.sparse(3, dict(enumerate(row)))
            if row[0] > 0
            else linalg.Vectors.dense(row)
        ),
    ],
    ids=["array", "dense", "sparse", "mixed"],
)
def test_vector_columns(session, to_vector):
    rows = [(index, to_vector(row)) for index, row in enumerate(POINTS)]
    dataframe = session.createDataFrame(rows, ["id", "my.features"])
    model = softcanopy.spark.cluster(dataframe, 3, scale="none", measure="euclidean")
    expected = softcanopy.cluster(POINTS, 3, scale="none")
    assert_same_centers(model, expected)
    labels = [row.cluster for row in softcanopy.spark.assign(model, dataframe).collect()]
    assert adjusted_rand_score(labels, expected.predict(POINTS)) == 1


def test_weights_and_empty_partitions(session):
    weights = np.arange(len(POINTS)) % 4.0
    frame = pd.DataFrame(POINTS, columns=list("xyz")).assign(w=weights)
    dataframe = session.createDataFrame(frame)
    dataframe = dataframe.where("x > 1e9").union(dataframe)
    model = softcanopy.spark.cluster(dataframe, 3, weights="w", columns=["x", "y"])
    assert model.rows == len(POINTS)
    assert_same_centers(model, softcanopy.cluster(POINTS[:, :2], 3, weights=weights))


def test_categories_beyond_the_first_rows_are_found(session):
    dataframe = session.range(3000).selectExpr(
        "randn(1) x", "if(id < 2000, 'basic', 'plus') plan", "concat('user ', id) name"
    )
    model = softcanopy.spark.cluster(dataframe, 2, categorical=["plan"], label="name")
    assert set(model.features) == {"x", "plan=basic", "plan=plus"}


def test_rows_beyond_the_sample_stay_on_the_executors(session, monkeypatch):
    dataframe = session.range(300_000).selectExpr("id % 3 * 10 + randn(1) x", "randn(2) y")
    for name in ("collect", "toPandas", "toLocalIterator"):
        monkeypatch.setattr(type(dataframe), name, lambda *_: pytest.fail("rows were collected"))
    model = softcanopy.spark.cluster(dataframe)
    assert (model.k, model.rows) == (3, 300_000)
    assert not session.sparkContext._jsc.getPersistentRDDs()


def test_bad_value_on_an_executor_raises_input_error(session):
    dataframe = session.range(5000).selectExpr("if(id = 4000, double('inf'), randn(1)) x")
    with pytest.raises(softcanopy.InputError, match="inf"):
        softcanopy.spark.cluster(dataframe, 2)


def test_assign_names_a_missing_feature(session):
    model = softcanopy.cluster(pd.DataFrame(POINTS, columns=list("xyz")), 3)
    with pytest.raises(softcanopy.InputError, match="z"):
        softcanopy.spark.assign(model, session.createDataFrame([(1.0, 2.0)], ["x", "y"]))
