"""An AWS account that moto mocks, with a record of the requests that it receives."""

import json
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from moto import mock_aws
from moto.core import DEFAULT_ACCOUNT_ID
from moto.emr.models import emr_backends
from moto.iam.aws_managed_policies import aws_managed_policies_data

REGION, BUCKET = "eu-west-1", "bucket"


class MockAccount:
    """`execute_step` receives a step's arguments when EMR is polled, and returns its success."""

    def __init__(self):
        self.requests, self.denied_operations, self.hooks = [], set(), {}
        self.execute_step = lambda arguments: False
        self.s3 = boto3.client("s3", REGION)
        self.s3.create_bucket(
            Bucket=BUCKET, CreateBucketConfiguration={"LocationConstraint": REGION}
        )

    def list_clusters(self, region=REGION):
        return list(emr_backends[DEFAULT_ACCOUNT_ID][region].clusters.values())

    def list_requests(self, operation):
        return [parameters for name, parameters in self.requests if name == operation]

    def list_keys(self):
        entries = self.s3.list_objects_v2(Bucket=BUCKET).get("Contents", ())
        return [entry["Key"] for entry in entries]

    def write_object(self, key, content, **options):
        self.s3.put_object(Bucket=BUCKET, Key=key, Body=content, **options)

    def read_object(self, key):
        return self.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def download_bucket(self, directory):
        shutil.rmtree(directory, ignore_errors=True)
        for key in self.list_keys():
            path = Path(directory, key)
            (path if key.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not key.endswith("/"):
                path.write_bytes(self.read_object(key))
                path.chmod(0o600)  # Hadoop would put a readable file in its public cache

    def handle_request(self, send_request, client, operation, parameters):
        self.requests.append((operation, parameters))
        if operation in self.denied_operations:
            raise ClientError({"Error": {"Code": "AccessDeniedException"}}, operation)
        if operation in self.hooks:
            self.hooks[operation]()
        if operation == "CancelSteps":  # moto does not implement it
            for step_id in parameters["StepIds"]:
                self._find_step(client, step_id).state = "CANCELLED"
            return {}
        if operation == "DescribeStep":
            step = self._find_step(client, parameters["StepId"])
            if step.state in ("PENDING", "RUNNING"):
                step.start()
                step.state = "COMPLETED" if self.execute_step(step.args) else "FAILED"
        return send_request(client, operation, parameters)

    def _find_step(self, client, step_id):
        clusters = self.list_clusters(client.meta.region_name)
        return next(step for cluster in clusters for step in cluster.steps if step.id == step_id)


@cache
def select_emr_policies():
    """Loading all of AWS's managed policies would take a second for each test."""
    policies = json.loads(aws_managed_policies_data)
    return json.dumps({name: policy for name, policy in policies.items() if "EMR" in name})


@contextmanager
def mock_account():
    """Yield a MockAccount that has one bucket, with dummy keys and no configured region."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "dummy")
        for name in ("AWS_EC2_METADATA_DISABLED", "MOTO_IAM_LOAD_MANAGED_POLICIES"):
            patch.setenv(name, "true")
        for name in ("AWS_PROFILE", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION"):
            patch.delenv(name, raising=False)
        patch.setenv("AWS_CONFIG_FILE", "/dev/null")
        patch.setattr("moto.iam.models.aws_managed_policies_data", select_emr_policies())
        with mock_aws(config={"core": {"reset_boto3_session": False}}):
            account, send_request = MockAccount(), BaseClient._make_api_call
            patch.setattr(
                BaseClient,
                "_make_api_call",
                lambda *request: account.handle_request(send_request, *request),
            )
            yield account
