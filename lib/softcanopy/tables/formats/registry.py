"""The table formats, and the choice of one for a file."""

import re
from dataclasses import replace

from softcanopy.core.schema import FileLayout
from softcanopy.errors import InputError
from softcanopy.tables.formats import (
    arff,
    excel,
    feather,
    geo,
    json_records,
    matrix_market,
    npy,
    parquet,
    sequencefile,
    svmlight,
    text,
    word2vec,
)
from softcanopy.tables.formats.base import OpenFile, TableFormat
from softcanopy.tables.inference.preview import FilePreview
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.sources import Source
from softcanopy.tables.streams import PeekableStream, detect_compression, open_decompressed

# A file has the first format that matches it.
FORMATS: dict[str, TableFormat] = {
    "parquet": parquet,
    "arrow": feather,
    "npy": npy,
    "sequencefile": sequencefile,
    "xlsx": excel,
    "mtx": matrix_market,
    "arff": arff,
    "geo": geo,
    "json": json_records,
    "word2vec": word2vec,
    "svmlight": svmlight,
    "text": text,
}

_ALIASES = {
    "csv": "text",
    "tsv": "text",
    "libsvm": "svmlight",
    "jsonl": "json",
    "feather": "arrow",
    "glove": "word2vec",
}
_CONVERT = "convert it to Parquet or CSV"
_UNPACK = "unpack it, or use gzip, bzip2 or zstd"
_UNSUPPORTED_SIGNATURES = {
    rb"ORC.{0,16}[\x00-\x08]": ("an ORC file", _CONVERT),
    rb"Obj\x01": ("an Avro file", _CONVERT),
    rb"PARE[\x00-\x1f]": ("an encrypted Parquet file", "decrypt it"),
    rb"\x89HDF": ("an HDF5 file, such as h5ad or loom", "save its matrix as Matrix Market or npy"),
    rb"CDF[\x01\x02\x05]": ("a NetCDF file", _CONVERT),
    rb"MATLAB \d\.\d MAT": ("a MATLAB file", _CONVERT),
    rb"RD[ABX][23]\n|X\n\0\0\0": ("an R data file", _CONVERT),
    rb"\$FL[23]": ("an SPSS file", _CONVERT),
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01": ("a Stata file", _CONVERT),
    rb"\0{12}\xc2\xea\x81|HEADER RECORD\*{7}": ("a SAS file", _CONVERT),
    rb"SQLite format 3\0": ("a SQLite database", _CONVERT),
    rb".{8}DUCK[\x00-\xff]\0": ("a DuckDB database", _CONVERT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _CONVERT),
    rb'.{4}\0{4}\{"': ("a safetensors file", "save its matrix as npy"),
    rb"\d+ \d+\n\S+ .{0,400}[\x00-\x08]": ("a binary word2vec file", "save it as text"),
    rb"%PDF-": ("a PDF document", _CONVERT),
    rb"(?i:\s*<(\?xml|!doctype|html))": ("an XML or HTML document", _CONVERT),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch its content with git lfs pull"),
    rb"PK\x03\x04.{26}[\w/]+\.npy": ("a NumPy .npz archive", "save it as npy or Matrix Market"),
    rb"PK\x03\x04": ("a zip archive", _UNPACK),
    rb"7z\xbc\xaf": ("a 7z archive", _UNPACK),
    rb".{257}ustar[\0 ]": ("a tar archive", "unpack it"),
    rb"\xfd7zXZ": ("compressed with xz", _UNPACK),
    rb'\x04"M\x18': ("compressed with LZ4", _UNPACK),
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": ("compressed with Snappy", _UNPACK),
}
_SIGNATURE_BYTES = 2**14


def read_preview(source: Source, options: ReadOptions, preview_bytes: int) -> FilePreview:
    """Detect the compression and the format of a file, and read its start."""
    with source.open() as raw:
        stream = PeekableStream(raw, 16)
        layout = FileLayout(source.path, source.size, compression=detect_compression(stream.start))
        with open_decompressed(stream, layout.compression, source.path) as content:
            stream = PeekableStream(content, _SIGNATURE_BYTES)
            file = OpenFile(source, stream, layout, options, preview_bytes)
            name = _choose_format(file)
            return FORMATS[name].read_preview(replace(file, layout=replace(layout, format=name)))


def _choose_format(file: OpenFile) -> str:
    name = (file.options.format or "").lower()
    name = _ALIASES.get(name, name) or next(n for n, f in FORMATS.items() if f.can_read(file))
    if name not in FORMATS:
        raise InputError(f"`format=` must be one of {', '.join(FORMATS)}, got {name!r}")
    if file.options.sheet and name != "xlsx":
        raise InputError(f"`sheet=` applies to workbooks, but {file.source.path} is {name}")
    # Each of these formats has control bytes or markup, so plain text skips the patterns.
    if name == "text" and re.search(rb"^\s*[<%]|^version|[\x00-\x08]", file.stream.start):
        for signature, (description, fix) in _UNSUPPORTED_SIGNATURES.items():
            if re.match(signature, file.stream.start, re.DOTALL):
                raise InputError(f"{file.source.path} is {description}, which is not read; {fix}")
    return name
