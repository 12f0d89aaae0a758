"""The options, launch and termination of an EMR cluster."""

import re
import shlex
import time
from collections.abc import Callable, Sequence
from typing import Any

from botocore.exceptions import ClientError
from mrjob.emr import EMRJobRunner

from softcanopy.core.progress import get_listener
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.backends.emr_roles import MANAGED_POLICY_TAG, ClusterRoles
from softcanopy.jobs.backends.environment import (
    ENVIRONMENT_PYTHON,
    PYTHON_VERSION,
    get_pinned_requirements,
)
from softcanopy.jobs.storage.base import get_scheme
from softcanopy.jobs.storage.s3 import ConnectionRetryPolicy, translate_aws_errors

_BOOTSTRAP_PYTHON = f"python{PYTHON_VERSION}"
_UV_REQUIREMENT = "uv==0.14.1"
_DEFAULT_OPTIONS = {
    "region": None,
    "image_version": "7.13.0",
    "applications": ["Hadoop"],
    "check_cluster_every": 5,
    "cloud_fs_sync_secs": 0,  # S3 is strongly consistent
}
_REQUIRED_OPTIONS = {
    "read_logs": False,  # mrjob would wait ten minutes for the logs of each step
    "emr_action_on_failure": "CONTINUE",
    "pool_clusters": False,
    "bootstrap_python": False,
}
_IAM_PROPAGATION_TIMEOUT_SECONDS = 180
_TERMINATION_TIMEOUT_SECONDS = 1200
_IDLE_SCRIPT_DELAY_SECONDS = 300


class ConfiguredRunner(EMRJobRunner):
    """mrjob's EMR runner, with defaults for current releases and no default region."""

    retry_policy: ConnectionRetryPolicy

    def make_emr_client(self) -> Any:
        return self.retry_policy.register_client(super().make_emr_client())

    def wait_until(self, condition: Callable[[], object], timeout_seconds: int, event: str) -> None:
        """Poll `condition`; after `timeout_seconds`, raise a RunError that names `event`."""
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            if time.monotonic() > deadline:
                raise RunError(f"timed out after {timeout_seconds} s while waiting for {event}")
            time.sleep(self._opts["check_cluster_every"])

    @classmethod
    def _default_opts(cls) -> dict[str, Any]:
        return dict(super()._default_opts()) | _DEFAULT_OPTIONS

    def _fix_opt(self, name: str, value: Any, source: str) -> Any:
        return value if name == "region" else super()._fix_opt(name, value, source)

    def _combine_opts(self, opt_list: list[dict[str, Any]]) -> Any:
        options = super()._combine_opts([*opt_list, _REQUIRED_OPTIONS])
        interpreter = options["task_python_bin"] or options["python_bin"]
        self._uses_manylinux_wheels = interpreter in (None, [], [ENVIRONMENT_PYTHON])
        if not interpreter:
            options["python_bin"] = [_BOOTSTRAP_PYTHON]
            options["bootstrap"] = [*_build_bootstrap_commands(), *options["bootstrap"]]
        return options


class OptionReader(ConfiguredRunner):
    """Merges mrjob's options and configuration files, and sends no request."""

    has_temporary_directory = True

    def _set_cloud_tmp_dir(self) -> None:
        self.has_temporary_directory = False
        self._opts["cloud_tmp_dir"] = "s3://unset/"


class ClusterLauncher(ConfiguredRunner):
    """Starts and terminates one cluster, with the IAM roles that the user has not named."""

    _roles: ClusterRoles | None = None

    def check_release(self) -> None:
        """Raise InputError if the release's glibc is too old for the packages of the tasks."""
        release = self._opts["release_label"] or f"emr-{self._opts['image_version']}"
        if self._uses_manylinux_wheels and re.match(r"emr-[1-6]\.", release):
            raise InputError(
                f"numpy needs glibc 2.28, which {release} lacks; set release_label to emr-7.0.0 "
                "or later, or set python_bin to an interpreter that has the packages"
            )

    def start_cluster(
        self, name_prefix: str, read_paths: Sequence[str], write_paths: Sequence[str]
    ) -> None:
        """Start a cluster whose nodes can read `read_paths`, and read and write `write_paths`."""
        bootstrap_paths = [action["path"] for action in self._bootstrap_actions()]
        bootstrap_paths += [*self._bootstrap_dir_mgr.paths(), self._cloud_tmp_dir]
        bootstrap_paths.append(f"s3://{self._opts['region']}.elasticmapreduce")  # EMR's own files
        read_paths = [
            path for path in [*read_paths, *bootstrap_paths] if get_scheme(path) != "file"
        ]
        self._create_roles(name_prefix, read_paths, write_paths)
        self.make_persistent_cluster()
        get_listener().start_stage(
            f"starting the EMR cluster {self._cluster_id} in {self._opts['region']}"
        )

    def terminate_cluster(self) -> None:
        """Terminate the cluster if it was started, and delete the roles that were created."""
        if self._cluster_id:
            with translate_aws_errors(
                f"cannot terminate the cluster {self._cluster_id}; it runs until its idle timeout"
            ):
                self.make_emr_client().terminate_job_flows(JobFlowIds=[self._cluster_id])
        if self._roles is not None:
            with translate_aws_errors(f"cannot delete the IAM roles {self._roles.name_prefix}-*"):
                if self._cluster_id:  # EMR needs the roles to upload logs and release instances
                    event = f"the EMR cluster {self._cluster_id} to terminate"
                    get_listener().start_stage(f"waiting for {event}")
                    self.wait_until(self._is_terminated, _TERMINATION_TIMEOUT_SECONDS, event)
                self._roles.close()

    def _is_terminated(self) -> bool:
        return bool(self._describe_cluster()["Status"]["State"].startswith("TERMINATED"))

    def _create_roles(
        self, name_prefix: str, read_paths: Sequence[str], write_paths: Sequence[str]
    ) -> None:
        options, extra_parameters = self._opts, self._opts["extra_cluster_params"]
        profile = extra_parameters.get("JobFlowRole") or options["iam_instance_profile"]
        service_role = extra_parameters.get("ServiceRole") or options["iam_service_role"]
        if not (profile and service_role):
            self._roles = roles = ClusterRoles(
                self.make_iam_client(), name_prefix, options["region"]
            )
            subnets = (
                [options["subnet"]] if isinstance(options["subnet"], str) else options["subnet"]
            )
            with translate_aws_errors(
                "cannot create the cluster's IAM roles; name existing ones, such as "
                "--iam-service-role EMR_DefaultRole_V2 --iam-instance-profile EMR_EC2_DefaultRole"
            ):
                node_role = profile or roles.node_role_name
                service_role = service_role or roles.create_service_role(node_role, subnets or ())
                profile = profile or roles.create_instance_profile(
                    read_paths, write_paths, options["cloud_log_dir"]
                )
        options.update(iam_instance_profile=profile, iam_service_role=service_role)

    def _create_cluster(self, persistent: bool = False) -> Any:
        """Retry while EMR rejects a new instance profile that IAM has not propagated yet."""
        create_cluster = super()._create_cluster
        profile = self._opts["iam_instance_profile"]
        is_new_profile = self._roles is not None and profile == self._roles.node_role_name

        def try_launch() -> Any:
            try:
                return create_cluster(persistent)
            except ClientError as error:
                if not (is_new_profile and "Invalid InstanceProfile" in str(error)):
                    raise
                return None

        event = f"EMR to accept the new instance profile {profile}"
        self.wait_until(try_launch, _IAM_PROPAGATION_TIMEOUT_SECONDS, event)
        return self._cluster_id

    def _cluster_kwargs(self, persistent: bool = False) -> Any:
        request = super()._cluster_kwargs(persistent)
        idle_seconds = max(60, int(self._opts["max_mins_idle"] * 60))
        policy = request.setdefault("AutoTerminationPolicy", {"IdleTimeout": idle_seconds})
        # Auto-termination needs a public endpoint. On a private network, mrjob's script powers
        # off the primary node instead; its timeout is longer, so that EMR acts first if it can.
        for action in request["BootstrapActions"]:
            if action["Name"] == "idle timeout":
                script_seconds = policy["IdleTimeout"] + _IDLE_SCRIPT_DELAY_SECONDS
                action["ScriptBootstrapAction"]["Args"] = [str(script_seconds)]
        tags = [tag for tag in request.get("Tags", ()) if tag["Key"] != MANAGED_POLICY_TAG["Key"]]
        return request | {"Tags": [MANAGED_POLICY_TAG, *tags]}

    def _add_tags(self, tags: dict[str, str], cluster_id: str) -> None:
        self._cluster_id = cluster_id  # mrjob stores it only after tagging, which can fail
        super()._add_tags(tags, cluster_id)


def _build_bootstrap_commands() -> list[str]:
    """Return the shell commands that install Python and the pinned packages on EMR 7."""
    # Tasks run under another account, which cannot read root's home or write bytecode.
    uv = (
        "sudo env UV_PYTHON_INSTALL_DIR=/opt/softcanopy/python UV_PYTHON_BIN_DIR=/usr/bin "
        "UV_COMPILE_BYTECODE=1 /opt/softcanopy/uv/bin/uv --no-cache"
    )
    return [
        "sudo dnf install -y python3-pip",
        "sudo python3 -m pip install --only-binary :all: --target /opt/softcanopy/uv "
        + _UV_REQUIREMENT,
        f"{uv} python install {PYTHON_VERSION}",
        f"{uv} pip install --python /usr/bin/{_BOOTSTRAP_PYTHON} --break-system-packages "
        f"--only-binary :all: {shlex.join(get_pinned_requirements())}",
    ]
