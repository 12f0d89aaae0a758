"""The base class of fitted models: scoring and serialization that every kind shares."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from softcanopy.core.arrays import Bools, Floats, Ints, Points, is_sparse, to_csr, to_dense
from softcanopy.core.blocks import Block
from softcanopy.core.dataset import InMemoryDataset
from softcanopy.core.diagnostics import Diagnostics
from softcanopy.core.files import FileContent
from softcanopy.core.parallel import map_in_order, use_threads
from softcanopy.core.schema import Schema
from softcanopy.distances.measures import Measure
from softcanopy.errors import InputError
from softcanopy.models.data_sample import DATA_SAMPLE_FILE, DataSample
from softcanopy.models.files import MODEL_FILE, write_model_files
from softcanopy.models.json_arrays import decode_rows, encode_rows, iter_json
from softcanopy.models.nearest_scorer import build_label_scorer, build_membership_scorer
from softcanopy.models.scoring import MembershipRule, Scorer
from softcanopy.preprocessing.feature_space import FeatureSpace
from softcanopy.tables.in_memory import to_block, to_matrix

FORMAT = 2
# The display methods are a plug-in, loaded by name as pandas loads its plotting back end, so
# that models do not depend on the report.
_NOTEBOOK_MODULE = "softcanopy.notebook"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """A fitted clustering.

    Attributes
    ----------
    k : int
        The number of clusters.
    centers, radii : ndarray or sparse array of shape (k, n_features)
        Each cluster's center, and each column's standard deviation within the cluster, in the
        input's units.
    counts : ndarray of shape (k,)
        Each cluster's total weight.
    features : tuple of str
        The names of the clustered columns; empty for sparse input.
    rows : int
        The number of training rows.
    measure : str
        The name of the distance measure.
    outlier_distance : float
        A row that is further from its best cluster, in scaled units, is an outlier.
    outlier_count : int
        The number of training rows that are outliers.
    labels : ndarray of shape (rows,) or None
        Each training row's cluster, for a fuzzy model that was just fitted in memory.
    notes : Diagnostics
        The automatic choices, in `notes.choices`, and the warnings, in `notes.warnings`.
    """

    kind: ClassVar[str]  # the key under which `persistence` registers the class

    space: FeatureSpace
    stored_centers: Points  # sparse if the input was
    radii: Points
    counts: Floats
    features: tuple[str, ...]
    has_feature_names: bool  # False if `features` are generated names
    rows: int
    notes: Diagnostics = field(default_factory=Diagnostics)
    data_sample: DataSample | None = None
    one_based: bool = False  # fitted on an svmlight file in which index 0 does not occur
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by categorical column
    vector_column: str | None = None  # the column of vectors that the features came from
    outlier_distance: float = math.inf
    outlier_count: int = 0
    labels: Ints | None = None

    @property
    def k(self) -> int:
        return len(self.counts)

    @property
    def measure(self) -> str:
        return self.space.measure.name

    @property
    def cluster_shares(self) -> Floats:
        """The fraction of the training rows whose best cluster is each cluster."""
        raise NotImplementedError

    def predict(self, points: Any) -> Ints:
        """Return each row's best cluster.

        Parameters
        ----------
        points : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            In the input's units. A data frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,)
            Cluster numbers; -1 for a row with no values, or a zero vector under cosine distance.
        """
        return self._score_points(
            points, lambda scorer, block: scorer.score_block(block).clusters, build_label_scorer
        )

    def memberships(self, points: Any) -> Floats:
        """Return each row's membership of each cluster.

        Parameters
        ----------
        points : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, k)
            Each row sums to 1, or is NaN where `predict` returns -1.
        """
        return self._score_points(points, Scorer.compute_memberships)

    def distances(self, points: Any) -> Floats:
        """Return each row's distance to each cluster, under the model's measure and scaling.

        Parameters
        ----------
        points : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, k)
        """
        return self._score_points(points, Scorer.compute_distances)

    def summary(self, vocabulary: Any = None) -> Any:
        """Return one row for each cluster. This needs pandas.

        Parameters
        ----------
        vocabulary : sequence of str or mapping of str to int, optional
            The terms of sparse input's columns, as a scikit-learn vectorizer gives them.

        Returns
        -------
        pandas.DataFrame
            The columns `rows`, `share` and `traits` (what sets the cluster apart, or its top
            terms), and then the center of dense input.
        """
        return import_module(_NOTEBOOK_MODULE).build_summary_frame(self, vocabulary)

    def plot(self, kind: str = "map", *, threshold: float = 0) -> Any:
        """Draw one of the report's charts. This needs matplotlib.

        Parameters
        ----------
        kind : str
            "map", "sizes", "memberships", "profiles", "overlap", "k", "thresholds" or
            "convergence". For a kind that the model lacks, the error lists those that it has.
        threshold : float
            The minimum membership of the rows in the profile panels.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return import_module(_NOTEBOOK_MODULE).draw_figure(self, kind, threshold)

    def detect_outliers(self, points: Any) -> Bools:
        """Return which rows are far from every cluster.

        Parameters
        ----------
        points : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of bool, shape (n_rows,)
            True where the distance to the best cluster exceeds `outlier_distance`.
        """
        return self._score_points(
            points, lambda scorer, block: scorer.detect_outliers(scorer.score_block(block))
        )

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the model, which `load` and the command line read.

        Parameters
        ----------
        out : path
            A directory, which receives model.json and a sample of the training rows for the
            report; or a name that ends in ".json", which receives only the model.
        """
        write_model_files(Path(out), self.to_files())

    def to_files(self) -> dict[str, FileContent]:
        """Return the model's files by name, with model.json last. Each can be consumed once."""
        documents = {DATA_SAMPLE_FILE: self.data_sample.to_json()} if self.data_sample else {}
        documents[MODEL_FILE] = self.to_json()
        return {name: iter_json(document, b",\n ") for name, document in documents.items()}

    def to_json(self) -> dict[str, Any]:
        """Return the entries of model.json. A subclass adds its own."""
        return {
            "format": FORMAT,
            "kind": self.kind,
            "measure": self.measure,
            "features": self.features,
            "named": self.has_feature_names,
            "categories": self.categories,
            "vector_column": self.vector_column,
            "width": self.space.width,
            "one_based": self.one_based,
            "rows": self.rows,
            "scaling": self.space.to_json(),
            "outlier_distance": self.outlier_distance if self.outlier_distance < math.inf else None,
            "outlier_count": self.outlier_count,
            "counts": self.counts.tolist(),
            "centers": encode_rows(self.stored_centers),
            "radii": encode_rows(self.radii),
            **self.notes.to_json(),
        }

    @classmethod
    def decode_fields(cls, stored: Mapping[str, Any], measure: Measure) -> dict[str, Any]:
        """Return the constructor's arguments from the entries of model.json."""
        shape = (len(stored["counts"]), width := stored["width"])
        centers = decode_rows(stored["centers"], width)
        if centers.shape != shape or not np.isfinite(centers.sum()):
            raise ValueError(f"expected finite centers of shape {shape}")
        # Format 1 has no "one_based", nor does it record the format of the input files.
        lacks_index_0 = is_sparse(centers) and 0 not in centers.indices
        return {
            "one_based": stored.get("one_based", lacks_index_0 and bool(stored.get("inputs"))),
            "space": FeatureSpace.from_json(stored["scaling"], measure, centers),
            "stored_centers": centers,
            "radii": decode_rows(stored["radii"], width),
            "counts": np.array(stored["counts"], dtype=float),
            "features": tuple(stored["features"]),
            "has_feature_names": stored["named"],
            "categories": {name: tuple(v) for name, v in stored.get("categories", {}).items()},
            "vector_column": stored.get("vector_column"),
            "rows": stored["rows"],
            "outlier_distance": float(stored.get("outlier_distance") or math.inf),
            "outlier_count": stored.get("outlier_count", 0),
            "notes": Diagnostics.from_json(stored),
        }

    def to_cluster_lines(self) -> Iterator[bytes]:
        """Return the lines of the final clusters directory's part file."""
        raise NotImplementedError

    def create_scorer(
        self, columns: Ints | None = None, space: FeatureSpace | None = None
    ) -> Scorer:
        """Return a scorer; `columns` are those that occur in the sparse points to be scored.

        `space` is the model's own space, extended by further sparse columns.
        """
        space = space or self.space
        if columns is not None:
            self._check_zero_based(columns)
            space = space.include_columns(columns)
        scorer = Scorer(space, *self.build_membership_rule(space), self.k, self.outlier_distance)
        return build_membership_scorer(scorer)

    def build_membership_rule(self, space: FeatureSpace) -> tuple[MembershipRule, Points]:
        """Return the rule that scores rows, and its parameters in `space`."""
        raise NotImplementedError

    def convert_points(self, points: Any, weights: Any = None) -> tuple[Block, Schema]:
        """Return the model's features of `points`, dense or sparse as the training data were."""
        block, schema = to_block(points, weights, self.features or None, self.has_feature_names)
        matrix = block.points
        if self.one_based:
            self._check_one_based(to_csr(matrix))
        # Sparse files name only the columns that occur, so sparse points may have any width.
        if matrix.shape[1] != self.space.width and not (self.space.sparse and is_sparse(matrix)):
            raise InputError(
                f"the points have {matrix.shape[1]} features and the model {self.space.width}"
            )
        # Validated again if sparse, as dense points may have missing values.
        matrix = to_matrix(to_csr(matrix)) if self.space.sparse else to_dense(matrix)
        schema = replace(
            schema,
            features=self.features,
            named=self.has_feature_names,
            sparse=self.space.sparse,
        )
        return replace(block, points=matrix), schema

    def _score_points(
        self,
        points: Any,
        score: Callable[[Scorer, Block], Any],
        adapt_scorer: Callable[[Scorer], Scorer] = lambda scorer: scorer,
    ) -> np.ndarray:
        rows, _ = self.convert_points(points)
        scorer = adapt_scorer(
            self.create_scorer(to_csr(rows.points).indices if self.space.sparse else None)
        )
        with use_threads():
            blocks = InMemoryDataset.from_block(rows).blocks
            return np.concatenate(list(map_in_order(lambda block: score(scorer, block), blocks)))

    def _check_one_based(self, matrix: Points) -> None:
        """By default scikit-learn subtracts 1 from the indices of a 1-based file."""
        if matrix.shape[1] < self.space.width or 0 in to_csr(matrix).indices:
            raise InputError(
                "the model was fitted on an svmlight file whose indices start at 1, so index i "
                f"must be column i of at least {self.space.width} columns, with column 0 empty; "
                f"use load_svmlight_file(path, zero_based=True, n_features={self.space.width})"
            )

    def _check_zero_based(self, columns: Ints) -> None:
        """Reject 1-based indices for a model that was fitted on a matrix in memory."""
        if self.notes.inputs or not len(columns):
            return
        if columns.min() > 0 and columns.max() == self.space.width:
            raise InputError(
                f"the points' indices end at {self.space.width} and never use 0, but the model's "
                f"run from 0 to {self.space.width - 1}; if the file is 1-based, fit the model on "
                "load_svmlight_file(path, zero_based=True)"
            )

    def __getstate__(self) -> dict[str, Any]:
        """Omit the data sample, so that a pickle holds no input rows."""
        return vars(replace(self, data_sample=None, labels=None))

    def _repr_html_(self) -> str:
        return str(import_module(_NOTEBOOK_MODULE).render_html(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.k} clusters of {self.rows:,} rows, {self.measure}>"
