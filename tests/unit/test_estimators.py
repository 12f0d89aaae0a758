import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import softcanopy
from helpers.paths import PROJECT
from softcanopy.estimators import Canopy, FuzzyKMeans

POINTS, TRUE_LABELS = make_blobs(120, centers=[(0, 0), (12, 0), (0, 12)], random_state=0)
each_estimator = pytest.mark.parametrize("estimator", [FuzzyKMeans(3), Canopy(7, 6)], ids=repr)


class CityBlockMeasure:
    def distance(self, a, b):
        return np.abs(a - b).sum(axis=-1)


@pytest.mark.filterwarnings("ignore::softcanopy.ClusteringWarning")
@pytest.mark.parametrize("estimator", [FuzzyKMeans(), Canopy()], ids=repr)
def test_estimator_checks_pass(estimator):
    expected_failures = {
        f"check_sample_weight_equivalence_on_{container}_data": "the start depends on the row order"
        for container in ("dense", "sparse")
    }
    results = check_estimator(
        estimator, expected_failed_checks=expected_failures, on_fail=None, on_skip=None
    )
    assert len(results) > 50
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("estimator", [FuzzyKMeans(None), Canopy(7, 6)], ids=repr)
@pytest.mark.parametrize(
    "container", [np.asarray, pd.DataFrame, sparse.csr_matrix, sparse.coo_array]
)
def test_clusters_are_found_in_every_container(estimator, container):
    fitted = clone(estimator).fit(container(POINTS))
    assert adjusted_rand_score(TRUE_LABELS, fitted.labels_) == 1
    assert_array_equal(fitted.predict(container(POINTS)), fitted.labels_)
    assert_array_equal(fitted.transform(container(POINTS)).argmin(axis=1), fitted.labels_)
    assert not hasattr(fitted, "feature_names_in_")


def test_default_start_matches_cluster():
    assert_array_equal(
        FuzzyKMeans(3, m=1.5).fit(POINTS).cluster_centers_,
        softcanopy.cluster(POINTS, 3, m=1.5).centers,
    )


def test_init_matches_fuzzy_kmeans():
    settings = {"m": 2, "max_iter": 40, "accelerate": False, "scale": "none"}
    fitted = FuzzyKMeans(init=POINTS[:3], **settings).fit(POINTS)
    model = softcanopy.fuzzy_kmeans(POINTS, POINTS[:3], **settings)
    assert_array_equal(fitted.predict_proba(POINTS), model.memberships(POINTS))
    assert fitted.n_iter_ == model.passes > 1


def test_canopy_matches_find_canopies():
    canopies = softcanopy.find_canopies(POINTS, 3, 2, cluster_filter=5)
    assert_array_equal(Canopy(3, 2, cluster_filter=5).fit(POINTS).seeds_, canopies.seeds)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 5, "init": POINTS[:3]}, "3 centers"),
        ({"init": "k-means++"}, "must be None or have shape"),
    ],
)
def test_invalid_init_is_rejected(settings, message):
    with pytest.raises(ValueError, match=message):
        FuzzyKMeans(**settings).fit(POINTS)


@pytest.mark.parametrize("measure", ["euclidean", "manhattan"])
def test_score_is_minus_the_objective(measure):
    weights = np.arange(len(POINTS)) % 3
    fitted = FuzzyKMeans(3, measure=measure).fit(POINTS, sample_weight=weights)
    assert fitted.score(POINTS, sample_weight=weights) == pytest.approx(-fitted.objective_)


def test_a_weight_counts_as_repeated_rows():
    weights = np.arange(len(POINTS)) % 3
    estimator = FuzzyKMeans(init=[(1, 1), (9, 1), (1, 9)], m=2, delta=1e-10)
    weighted = clone(estimator).fit(POINTS, sample_weight=weights)
    repeated = clone(estimator).fit(POINTS.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-8)


@each_estimator
def test_missing_values_are_allowed_and_empty_row_is_unassigned(estimator):
    points = POINTS.copy()
    points[100, 0] = points[101] = np.nan
    fitted = clone(estimator).fit(points)
    assert fitted.labels_[100] >= 0
    assert fitted.labels_[101] == -1
    assert np.isfinite(fitted.score(points))


def test_frame_features_are_selected_by_name():
    penguins = pd.read_csv(PROJECT / "data" / "penguins.csv").drop(columns="year")
    fitted = FuzzyKMeans(3).fit(penguins)
    assert list(fitted.feature_names_in_) == list(penguins.select_dtypes("number"))
    assert_array_equal(fitted.predict(penguins[penguins.columns[::-1]]), fitted.labels_)
    with pytest.raises(ValueError, match="body_mass_g"):
        fitted.predict(penguins.drop(columns="body_mass_g"))


def test_integer_labels_are_matched_by_label():
    frame = pd.DataFrame(POINTS)
    fitted = FuzzyKMeans(3).fit(frame)
    assert_array_equal(fitted.predict(frame[[1, 0]]), fitted.labels_)


@each_estimator
def test_columns_select_features_even_if_named_as_an_id(estimator):
    frame = pd.DataFrame(POINTS.round(), columns=["store_id", "y"]).assign(noise=1e6)
    fitted = clone(estimator).set_params(columns=["store_id", "y"]).fit(frame)
    assert list(fitted.feature_names_in_) == ["store_id", "y"]
    assert adjusted_rand_score(TRUE_LABELS, fitted.predict(frame)) == 1


def test_categorical_columns_are_features_after_loading(tmp_path):
    frame = pd.DataFrame({"x": POINTS[:, 0], "plan": np.where(TRUE_LABELS == 2, "plus", "basic")})
    fitted = FuzzyKMeans(3, categorical=["plan"]).fit(frame)
    fitted.save(tmp_path)
    loaded = FuzzyKMeans.load(tmp_path)
    assert loaded.model_.categories == {"plan": ("basic", "plus")}
    assert_array_equal(loaded.predict(frame), fitted.labels_)


def test_refit_on_array_removes_feature_names():
    fitted = FuzzyKMeans(3).fit(pd.DataFrame(POINTS, columns=["x", "y"]))
    assert not hasattr(fitted.fit(POINTS), "feature_names_in_")


def test_pickle_holds_no_input_rows():
    pickled = pickle.dumps(FuzzyKMeans(3).fit(POINTS))
    assert not [value for value in POINTS.ravel() if value.tobytes() in pickled]


@each_estimator
def test_works_in_a_pipeline_with_frames_out(estimator):
    frame = pd.DataFrame(POINTS, columns=["x", "y"])
    pipeline = make_pipeline(StandardScaler(with_std=False), clone(estimator))
    distances = pipeline.set_output(transform="pandas").fit_transform(frame)
    assert list(distances) == [f"{type(estimator).__name__.lower()}{i}" for i in range(3)]
    assert adjusted_rand_score(TRUE_LABELS, pipeline.predict(frame)) == 1
    assert pipeline.score(frame) < 0


def test_grid_search_finds_k():
    search = GridSearchCV(FuzzyKMeans(), {"n_clusters": [2, 3, 5]}, scoring="adjusted_rand_score")
    assert search.fit(POINTS, TRUE_LABELS).best_params_ == {"n_clusters": 3}


@each_estimator
def test_pickle_and_model_file_round_trip(estimator, tmp_path):
    frame = pd.DataFrame(POINTS, columns=["x", "y"])
    fitted = clone(estimator).set_params(measure="manhattan").fit(frame)
    fitted.save(tmp_path)
    loaded = type(estimator).load(tmp_path)
    for copy in (loaded, pickle.loads(pickle.dumps(fitted)), clone(loaded).fit(frame)):
        assert_allclose(copy.transform(frame), fitted.transform(frame))
        assert list(copy.feature_names_in_) == ["x", "y"]


def test_command_line_and_estimator_share_models(tmp_path):
    def run_command(*arguments):
        script = "from softcanopy.jobs.cli.main import main; raise SystemExit(main())"
        subprocess.run([sys.executable, "-c", script, *arguments], check=True, cwd=tmp_path)
        parts = sorted((tmp_path / arguments[-1]).glob("clusteredPoints/part-*"))
        return pd.concat(map(pd.read_csv, parts))["cluster"]

    iris = PROJECT / "data" / "iris.csv"
    frame = pd.read_csv(iris)
    fitted = FuzzyKMeans(3).fit(frame)
    fitted.save(tmp_path / "saved")
    assert_array_equal(
        run_command("assign", iris, "--model", "saved", "-o", "assigned"), fitted.labels_
    )
    clusters = run_command("cluster", iris, "-k", "4", "--no-report", "-o", "out")
    assert_array_equal(FuzzyKMeans.load(tmp_path / "out").predict(frame), clusters)


def test_save_requires_fit(tmp_path):
    with pytest.raises(NotFittedError):
        Canopy().save(tmp_path)


def test_load_of_other_kind_names_its_class(tmp_path):
    Canopy(7, 6).fit(POINTS).save(tmp_path)
    with pytest.raises(ValueError, match="use Canopy.load"):
        FuzzyKMeans.load(tmp_path)


def test_loaded_custom_measure_must_be_given_again(tmp_path):
    fitted = FuzzyKMeans(3, measure=CityBlockMeasure()).fit(POINTS)
    fitted.save(tmp_path)
    assert_array_equal(
        FuzzyKMeans.load(tmp_path, measure=CityBlockMeasure).predict(POINTS), fitted.labels_
    )
    for method in ("predict", "fit"):
        with pytest.raises(ValueError, match="name it again"):
            getattr(FuzzyKMeans.load(tmp_path), method)(POINTS)


def test_without_scikit_learn_the_import_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import softcanopy.estimators"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in result.stderr
