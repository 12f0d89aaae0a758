"""An interrupted publish loses nothing, on local disk and on S3."""

import os

import boto3
import pytest
from moto import mock_aws

from helpers.publishing import assert_publish_resumes
from softcanopy.jobs.storage.local import LocalStorage
from softcanopy.jobs.storage.s3 import S3Storage


def test_local_publish_resumes_after_any_system_call(tmp_path):
    operations = [(os, name) for name in ("rename", "replace", "unlink", "rmdir", "mkdir")]
    assert_publish_resumes(LocalStorage, tmp_path.resolve(), operations)


@pytest.mark.emr
def test_s3_publish_resumes_after_any_request(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with mock_aws():
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        client = boto3.client("s3", "us-east-1", **keys)
        client.create_bucket(Bucket="bucket")
        operations = [(client, name) for name in ("put_object", "copy", "delete_objects")]
        assert_publish_resumes(lambda: S3Storage(client), "s3://bucket", operations)
