"""The options that override what the readers infer."""

from dataclasses import dataclass

from softcanopy.errors import InputError

QUOTING_STYLES = "double", "backslash", "none"


@dataclass(frozen=True)
class ReadOptions:
    """How to read the input. A field that is None or empty is inferred from the files.

    Parameters
    ----------
    format : str, optional
        The name of a table format, such as "text", "svmlight" or "parquet".
    delimiter : str, optional
        One ASCII character. A space stands for any run of spaces and tabs.
    decimal : {".", ","}, optional
        The decimal mark.
    header : bool, optional
        Whether a line names the columns.
    header_rows : int, optional
        The number of header lines, of which the first has the names.
    skip_rows, skip_footer : int, optional
        The number of lines to skip above the header, and at the end of each file.
    keep_totals : bool
        Whether to read a row of totals as data.
    encoding : str, optional
        The text encoding. The default is UTF-8.
    missing : tuple of str
        Additional markers of a missing value.
    columns, ignore : tuple of str
        The only columns to cluster on, and columns not to cluster on: names, numbers from 1,
        or ranges such as "2-5".
    weights : str, optional
        The column that contains each row's weight.
    whole_files : bool
        Whether to read each text file in one task, because quoted cells contain line breaks.
    quoting : {"double", "backslash", "none"}, optional
        How a quoted cell escapes a quote. With "none", a quote is an ordinary character.
    categorical : tuple of str
        Columns of text, booleans or codes to cluster on, in addition to the numeric features.
    label : str, optional
        The column that names rows in the report. It is not a feature.
    sheet : str, optional
        The name, or the number from 1, of a workbook's sheet.
    transpose : bool
        Whether the files have one point a column. `columns` and `ignore` then refer to rows.
    """

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    header_rows: int | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    keep_totals: bool = False
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    weights: str | None = None
    whole_files: bool = False
    quoting: str | None = None
    categorical: tuple[str, ...] = ()
    label: str | None = None
    sheet: str | None = None
    transpose: bool = False

    def __post_init__(self) -> None:
        if self.quoting not in (None, *QUOTING_STYLES):
            raise InputError(f"`quoting=` must be double, backslash or none, got {self.quoting!r}")
