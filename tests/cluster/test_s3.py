"""S3 storage, against moto."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers.aws import BUCKET, mock_account
from softcanopy import InputError
from softcanopy.jobs.storage.s3 import S3Storage
from softcanopy.tables.inference.schema import infer_schema
from softcanopy.tables.layout import ReadOptions
from softcanopy.tables.sources import expand_paths

pytestmark = pytest.mark.emr

OUT = f"s3://{BUCKET}/out"


@pytest.fixture
def aws(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with mock_account() as account:
        yield account


@pytest.fixture
def versioned_aws(aws):
    aws.s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    for key in ("_softcanopy_work/part-0", "_softcanopy_work/part-0", "_softcanopy_work2", "old"):
        aws.write_object(f"out/{key}", b"rows")
    return aws


def list_versioned_keys(aws):
    listing = aws.s3.list_object_versions(Bucket=BUCKET)
    return {entry["Key"] for entry in listing["Versions"] + listing.get("DeleteMarkers", [])}


@pytest.mark.parametrize(
    "pattern", ["", "a", "a/", "*", "*/*.csv", "**/*.csv", "a/?.csv", "a/[!x].csv", "_c/*", "a[1]"]
)
def test_paths_match_the_same_files_as_on_local_disk(aws, pattern):
    names = [
        "a/x.csv",
        "a/y.csv",
        "a/_SUCCESS",
        "a/b/z.csv",
        "ab/x.csv",
        "_c/x.csv",
        "a[1]",
        "t.csv",
    ]
    for name in names:
        aws.write_object(f"data/{name}", b"1")
    aws.write_object("data/a/", b"")
    aws.download_bucket("disk")
    aws.write_object("data/a/b_$folder$", b"")
    sources = S3Storage(aws.s3).list_sources([f"s3://{BUCKET}/data/{pattern}"])
    expected = expand_paths([f"disk/data/{pattern}"])
    assert [f.path.replace(f"s3://{BUCKET}", "disk") for f in sources] == [f.path for f in expected]


def test_the_driver_reads_only_the_ends_of_a_parquet_file(aws):
    values = np.random.default_rng(0).random(1_000_000)
    pq.write_table(pa.table({"x": values, "y": values}), "a.parquet", row_group_size=50_000)
    aws.write_object("a.parquet", Path("a.parquet").read_bytes())
    sources = S3Storage(aws.s3).list_sources([f"s3://{BUCKET}/a.parquet"])
    assert infer_schema(sources, ReadOptions()).features == ("x", "y")
    byte_ranges = [request["Range"][6:].split("-") for request in aws.list_requests("GetObject")]
    assert sum(int(end) - int(start) for start, end in byte_ranges) < sources[0].size / 8


def test_lock_rejects_a_second_run(aws):
    with S3Storage(aws.s3).lock_directory(OUT), pytest.raises(InputError, match="another run"):
        S3Storage(aws.s3).lock_directory(OUT).__enter__()


def test_lock_of_another_host_is_reported_and_preserved(aws):
    aws.write_object(lock := "out/_lock-elsewhere-7-0123abcd/", b"")
    with pytest.raises(InputError, match=f"process 7 on elsewhere has ended, remove {OUT}/_lock"):
        S3Storage(aws.s3).lock_directory(OUT).__enter__()
    assert aws.list_keys() == [lock]


def test_move_preserves_sibling_prefixes_and_copies_the_state_last(aws):
    for key in ("out/clusters-1/_state.json", "out/clusters-1/part-0", "out/clusters-10/part-0"):
        aws.write_object(key, b"x")
    S3Storage(aws.s3).move_path(f"{OUT}/clusters-1", f"s3://{BUCKET}/new")
    assert aws.list_keys() == ["new/_state.json", "new/part-0", "out/clusters-10/part-0"]
    copied_keys = [request["Key"] for request in aws.list_requests("CopyObject")]
    assert copied_keys == ["new/part-0", "new/_state.json"]


@pytest.mark.parametrize("size", [1, 9 * 2**20], ids=["single part", "multipart"])
def test_move_preserves_the_kms_key(aws, size):
    encryption = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "customer-key"}
    aws.write_object("work/part-0", bytes(size), **encryption)
    S3Storage(aws.s3).move_path(f"s3://{BUCKET}/work", OUT)
    assert encryption.items() <= aws.s3.head_object(Bucket=BUCKET, Key="out/part-0").items()


def test_remove_deletes_versions_of_working_files_only(versioned_aws):
    S3Storage(versioned_aws.s3).remove_paths([f"{OUT}/_softcanopy_work", f"{OUT}/old"])
    assert versioned_aws.list_keys() == ["out/_softcanopy_work2"]
    assert list_versioned_keys(versioned_aws) == {"out/_softcanopy_work2", "out/old"}


def test_remove_keeps_versions_of_results_named_like_temporary_files(versioned_aws):
    versioned_aws.write_object(key := "softcanopy-20270108/model.json", b"{}")
    S3Storage(versioned_aws.s3).remove_paths([f"s3://{BUCKET}/{key}"])
    assert key in list_versioned_keys(versioned_aws)


def test_remove_warns_without_permission_to_delete_versions(versioned_aws, capsys):
    versioned_aws.denied_operations = {"ListObjectVersions"}
    S3Storage(versioned_aws.s3).remove_paths([f"{OUT}/_softcanopy_work"])
    assert (
        f"old versions of working files remain: {OUT}/_softcanopy_work" in capsys.readouterr().err
    )
    assert versioned_aws.list_keys() == ["out/_softcanopy_work2", "out/old"]
