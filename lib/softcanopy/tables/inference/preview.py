"""What the start of one file shows, in any format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from softcanopy.core.schema import ColumnRole, FileLayout
from softcanopy.tables.cells import normalize_name
from softcanopy.tables.validation import check_width
from softcanopy.tables.vectors import VectorShape


@dataclass(frozen=True)
class ColumnPreview:
    """What the selection of features knows about a column."""

    name: str
    content: ColumnRole
    named: bool = True  # whether the name comes from the input
    sample: Callable[[], Sequence[str]] = tuple  # reads the first values, which may be remote
    storage_type: str = ""  # in a format that has types; "mixed" if the files differ
    is_single_precision: bool = False
    measure_vectors: Callable[[], VectorShape | None] = lambda: None  # may read values too


@dataclass(frozen=True)
class FilePreview:
    """A typed table has `columns`, a text table `rows`, and a file of vectors `vector_roles`."""

    layout: FileLayout  # with `names`, but without the columns' roles
    titles: tuple[str, ...] = ()  # the header's cells, "" where one is absent; () without a header
    column_count: int = 0  # excluding the columns that only trailing delimiters create
    columns: tuple[ColumnPreview, ...] = ()
    rows: Sequence[Sequence[str]] = ()
    vector_roles: dict[str, str] | None = None  # the roles of a vector's passthrough columns
    empty: bool = False
    sparse: bool = False
    mahout: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def from_matrix(
        cls, layout: FileLayout, width: int, is_single_precision: bool = False
    ) -> FilePreview:
        """Describe a dense matrix, whose columns are numeric and unnamed."""
        check_width(layout.path, width)
        names = make_column_names((), width)
        columns = tuple(
            ColumnPreview(name, ColumnRole.NUMERIC, False, is_single_precision=is_single_precision)
            for name in names
        )
        return cls(replace(layout, names=names), (), width, columns)


def make_column_names(titles: Sequence[str], width: int) -> tuple[str, ...]:
    """Return distinct names: column_3 for a column without a title, x_2 for a second x."""
    names: dict[str, None] = {}
    for index in range(width):
        title = titles[index].strip() if index < len(titles) else ""
        name, suffix = title or f"column_{index + 1}", 1
        while name in names:
            suffix = max(suffix + 1, index + 1 if suffix > 9 else 0)
            name = f"{title or 'column'}_{suffix}"
        names[name] = None
    return tuple(names)


def find_column_indices(expected: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Find each expected name exactly, or otherwise in another letter case or spacing."""
    exact = {name: index for index, name in enumerate(names)}
    if all(name in exact for name in expected):
        return [exact[name] for name in expected]
    matched = set(expected)
    loose = {normalize_name(name): index for name, index in exact.items() if name not in matched}
    return [
        exact[name] if name in exact else loose.pop(normalize_name(name), None) for name in expected
    ]
