"""The IAM roles of one EMR cluster, limited to the S3 paths and the network of one run."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import Any

type Statement = dict[str, Any]

# AmazonEMRServicePolicy_v2 acts only on resources that have this tag.
MANAGED_POLICY_TAG = {"Key": "for-use-with-amazon-emr-managed-policies", "Value": "true"}

_GLOB_OR_POLICY_SYNTAX = re.compile(r"[*?\[{\\$]")
_MAX_PATHS_PER_BUCKET = 16  # IAM limits the inline policies of a role to 10,240 characters
_WRITE_ACTIONS = (
    "s3:PutObject",
    "s3:DeleteObject",
    "s3:AbortMultipartUpload",
    "s3:ListMultipartUploadParts",
)


class ClusterRoles(ExitStack):
    """Creates roles whose names start with `name_prefix`; `close` deletes them."""

    def __init__(self, iam_client: Any, name_prefix: str, region: str) -> None:
        super().__init__()
        self._iam, self.name_prefix = iam_client, name_prefix
        self._region, self._partition = region, iam_client.meta.partition
        self.node_role_name = f"{name_prefix}-node"

    def create_service_role(self, node_role_name: str, subnet_ids: Sequence[str]) -> str:
        """Create the role with which EMR launches instances, and return its name.

        The managed policy covers only tagged networks and AWS's default node role. The inline
        policy adds `node_role_name` and `subnet_ids`, or the region's subnets if there are none.
        """
        name, arn = f"{self.name_prefix}-service", f"arn:{self._partition}"
        ec2_arn = f"{arn}:ec2:{self._region}:*"
        launch_actions = [
            "ec2:RunInstances",
            "ec2:CreateFleet",
            "ec2:CreateLaunchTemplate",
            "ec2:CreateLaunchTemplateVersion",
            "ec2:CreateNetworkInterface",
        ]
        statements = [
            _build_statement(launch_actions, [f"{ec2_arn}:subnet/{s}" for s in subnet_ids or "*"]),
            _build_statement(["ec2:CreateSecurityGroup"], [f"{ec2_arn}:vpc/*"]),
            _build_statement(["iam:PassRole"], [f"{arn}:iam::*:role/{node_role_name}"])
            | {"Condition": {"StringLike": {"iam:PassedToService": "ec2.amazonaws.com*"}}},
        ]
        self._create_role(name, "elasticmapreduce.amazonaws.com", statements)
        policy_arn = f"{arn}:iam::aws:policy/service-role/AmazonEMRServicePolicy_v2"
        self._iam.attach_role_policy(RoleName=name, PolicyArn=policy_arn)
        self.callback(self._iam.detach_role_policy, RoleName=name, PolicyArn=policy_arn)
        return name

    def create_instance_profile(
        self, read_paths: Sequence[str], write_paths: Sequence[str], log_path: str
    ) -> str:
        """Create the nodes' role and its instance profile, and return their common name."""
        name, s3_arn = self.node_role_name, f"arn:{self._partition}:s3:::"
        buckets = {path.split("/")[2] for path in [*read_paths, *write_paths, log_path]}
        statements = [
            _build_statement(actions, [s3_arn + pattern for pattern in patterns])
            for actions, patterns in (
                (["s3:ListBucket", "s3:ListBucketMultipartUploads"], sorted(buckets)),
                (["s3:GetObject"], _build_object_patterns([*read_paths, *write_paths])),
                (_WRITE_ACTIONS, _build_object_patterns(write_paths)),
                (["s3:PutObject"], _build_object_patterns([log_path])),
            )
        ]
        # Only S3 can use the keys on the role's behalf, so this applies to the objects above.
        statements.append(
            _build_statement(["kms:Decrypt", "kms:GenerateDataKey"], ["*"])
            | {"Condition": {"StringLike": {"kms:ViaService": "s3.*.amazonaws.com*"}}}
        )
        self._create_role(name, "ec2.amazonaws.com", statements)
        self._iam.create_instance_profile(InstanceProfileName=name)
        self.callback(self._iam.delete_instance_profile, InstanceProfileName=name)
        names = {"InstanceProfileName": name, "RoleName": name}
        self._iam.add_role_to_instance_profile(**names)
        self.callback(self._iam.remove_role_from_instance_profile, **names)
        return name

    def _create_role(self, name: str, service: str, statements: list[Statement]) -> None:
        trust = {"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"}
        self._iam.create_role(RoleName=name, AssumeRolePolicyDocument=_format_policy([trust]))
        self.callback(self._iam.delete_role, RoleName=name)
        names = {"RoleName": name, "PolicyName": "softcanopy"}
        self._iam.put_role_policy(**names, PolicyDocument=_format_policy(statements))
        self.callback(self._iam.delete_role_policy, **names)


def _build_statement(actions: Sequence[str], resources: Sequence[str]) -> Statement:
    return {"Effect": "Allow", "Action": actions, "Resource": resources}


def _format_policy(statements: list[Statement]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def _build_object_patterns(paths: Iterable[str]) -> list[str]:
    """Return BUCKET/KEY patterns that match the S3 files, directories and globs in `paths`."""
    keys_by_bucket = defaultdict(set)
    for path in paths:
        bucket, _, key = path.partition("://")[2].partition("/")
        keys_by_bucket[bucket].add(key.strip("/"))
    patterns = set()
    for bucket, keys in keys_by_bucket.items():
        while len(keys) > _MAX_PATHS_PER_BUCKET:  # merge keys into their deepest common parent
            parents = Counter(parent for key in keys for parent in PurePosixPath(key).parents)
            parent = max(parents, key=lambda p: (parents[p] > 1, len(p.parts), parents[p]))
            keys = {key for key in keys if not PurePosixPath(key).is_relative_to(parent)}
            keys.add("/".join(parent.parts))
        for key in keys:
            prefix, *remainder = _GLOB_OR_POLICY_SYNTAX.split(key)
            suffixes = ["*"] if remainder or not key else ["", "/*", "_$folder$"]
            patterns |= {f"{bucket}/{prefix}{suffix}" for suffix in suffixes}
    return sorted(patterns)
