"""The EMR back end: one cluster runs all the jobs of a run, and starts with the first job."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import boto3
from mrjob.step import StepFailedException

from softcanopy.core.progress import get_listener
from softcanopy.errors import InputError, RunError
from softcanopy.jobs.backends.emr_cluster import ClusterLauncher, ConfiguredRunner, OptionReader
from softcanopy.jobs.backends.launch import translate_mrjob_errors
from softcanopy.jobs.backends.streaming import StreamingBackend
from softcanopy.jobs.backends.streaming_runner import StepSettings, StreamingRunner
from softcanopy.jobs.storage.registry import S3_SCHEMES
from softcanopy.jobs.storage.s3 import ConnectionRetryPolicy, S3Storage, translate_aws_errors
from softcanopy.jobs.tasks.base import BlockJob

_ASSUMED_SLOT_COUNT = 64  # EMR's API does not report it, and it only bounds the length of tasks
_JOB_TAGS = "mapreduce.job.tags"
_CANCEL_TIMEOUT_SECONDS = 180
_KILL_SCRIPT = (
    'set -o pipefail; yarn application -list -appTags "$0" '
    "| awk '$1 ~ /^application_/ {print $1}' | xargs -r -n 1 yarn application -kill"
)
_JOB_OPTIONS = (
    *("mr_job_script", "steps", "output_dir", "extra_args"),
    *("upload_files", "upload_archives", "upload_dirs"),
)


class EMRRunner(StreamingRunner, ConfiguredRunner):
    """Runs one job as a step on the back end's cluster."""

    backend: EMRBackend

    def submit_step(self) -> None:
        with translate_aws_errors("EMR"):
            self._add_master_node_setup_files_for_upload()
            self._add_job_files_for_upload()
            self._cluster_id = self.backend.ensure_cluster(
                self._list_read_paths(), self._output_dir
            )
            for path, uri in self._upload_mgr.path_to_uri().items():  # such as --libjars
                self.fs.put(path, uri)
            try:
                self._launch_emr_job()
                self._wait_for_steps_to_complete()
            except StepFailedException:
                raise StepFailedException(reason=self._describe_failure()) from None
            except BaseException:
                if self._step_ids and self._opts["cluster_id"]:  # any other cluster is terminated
                    _run_cleanup(self._cancel_job)
                raise
            finally:
                self._kill_ssh_tunnel()

    def _jobconf_for_step(self, step_num: int) -> dict[str, str]:
        properties = super()._jobconf_for_step(step_num)
        tags = filter(None, [properties.get(_JOB_TAGS), self.backend.run_name])
        return properties | {_JOB_TAGS: ",".join(tags)}

    def _list_read_paths(self) -> list[str]:
        jars = [*self._opts["libjars"], *filter(None, [self._opts["hadoop_streaming_jar"]])]
        return [*self._working_dir_mgr.paths(), *jars]

    def _get_step_status(self, step_id: str) -> Any:
        reply = self.make_emr_client().describe_step(ClusterId=self._cluster_id, StepId=step_id)
        return reply["Step"]["Status"]

    def _describe_failure(self) -> str:
        step_id, cluster = self._step_ids[-1], self._describe_cluster()
        status = self._get_step_status(step_id)
        details = [*status.get("FailureDetails", {}).values()]
        if cluster["Status"]["State"].startswith("TERMINAT"):
            details.append(cluster["Status"].get("StateChangeReason", {}).get("Message"))
        details += [f"the logs are in {cluster['LogUri']}"] if cluster.get("LogUri") else []
        summary = f"step {step_id} on cluster {self._cluster_id} is {status['State']}"
        return "; ".join([summary, *filter(None, details)])

    def _cancel_job(self) -> None:
        """Cancel the step, then kill its YARN application, which outlives a canceled step."""
        tag, client = self.backend.run_name, self.make_emr_client()
        with translate_aws_errors(f"cannot kill the YARN application with the tag {tag}"):
            client.cancel_steps(ClusterId=self._cluster_id, StepIds=self._step_ids)
            if not self._wait_for_step_exit(self._step_ids[-1])["Timeline"].get("StartDateTime"):
                return
            command = {"Jar": "command-runner.jar", "Args": ["bash", "-c", _KILL_SCRIPT, tag]}
            step = {"Name": f"kill {tag}", "ActionOnFailure": "CONTINUE", "HadoopJarStep": command}
            self._add_steps_to_cluster([step])
            if self._wait_for_step_exit(self._step_ids[-1])["State"] != "COMPLETED":
                raise RunError(f"the YARN application with the tag {tag} may still be running")

    def _wait_for_step_exit(self, step_id: str) -> Any:
        active_states = ("PENDING", "CANCEL_PENDING", "RUNNING")
        self.wait_until(
            lambda: self._get_step_status(step_id)["State"] not in active_states,
            _CANCEL_TIMEOUT_SECONDS,
            f"step {step_id}; the YARN application {self.backend.run_name} may still be running",
        )
        return self._get_step_status(step_id)


class EMRBackend(StreamingBackend):
    """Runs jobs on the cluster that `cluster_id` names, or else on one that it starts."""

    runner_class = EMRRunner
    remote_schemes = S3_SCHEMES

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.run_name = f"softcanopy-{self._token}"  # the YARN tag, and the prefix of role names
        self._retry_policy = ConnectionRetryPolicy()

    def __exit__(self, *error: object) -> None:
        try:
            if (launcher := vars(self).get("_launcher")) and not launcher._opts["cluster_id"]:
                self._temporary_paths.append(
                    self.remote_storage.resolve_path(launcher._cloud_tmp_dir)
                )
                _run_cleanup(launcher.terminate_cluster)
        finally:
            super().__exit__(*error)

    @cached_property
    def remote_storage(self) -> S3Storage:
        with translate_aws_errors("S3"):
            client = self._option_reader.fs.s3.make_s3_client(self._configured_region)
            return S3Storage(self._retry_policy.register_client(client), self._temporary_paths)

    @cached_property
    def region(self) -> str:
        """The configured region, or else that of the temporary bucket or of the first S3 path."""
        if self._configured_region:
            return self._configured_region
        if self._option_reader.has_temporary_directory:
            return self.remote_storage.get_bucket_region(self._option_reader._opts["cloud_tmp_dir"])
        if not self.storages.first_remote_path:
            raise InputError("-r emr needs an AWS region; give --region, or set AWS_REGION")
        return self.remote_storage.get_bucket_region(self.storages.first_remote_path)

    @cached_property
    def temporary_directory(self) -> str:
        path = self._launcher._opts["cloud_tmp_dir"]
        if not self._option_reader.has_temporary_directory:
            get_listener().start_stage(f"using {path} in {self.region} for temporary files")
            with translate_aws_errors(path):
                self._launcher.fs.mkdir(path)  # creates the bucket that mrjob has named
        return self.remote_storage.resolve_path(path).rstrip("/")

    @property
    def user_properties(self) -> dict[str, str]:
        return {name: str(value) for name, value in self._option_reader._opts["jobconf"].items()}

    def count_slots(self) -> int:
        return _ASSUMED_SLOT_COUNT

    def ensure_cluster(self, read_paths: Sequence[str], output_directory: str) -> str:
        """Return the cluster's id; the first job starts it, with access to the run's paths."""
        if not self._launcher.get_cluster_id():
            self._launcher.start_cluster(
                self.run_name,
                [*self.storages.remote_patterns, *read_paths, self._run_directory],
                [self._work_directory, output_directory],
            )
        return str(self._launcher.get_cluster_id())

    def create_runner(self, job: BlockJob, settings: StepSettings) -> Any:
        job.options.cloud_tmp_dir, job.options.region = self._run_directory, self.region
        runner = super().create_runner(job, settings)
        runner.retry_policy = self._retry_policy
        return runner

    @cached_property
    def _option_reader(self) -> OptionReader:
        with translate_mrjob_errors():
            return OptionReader(**self._mrjob_options)

    @cached_property
    def _configured_region(self) -> str | None:
        region = self._option_reader._opts["region"] or os.environ.get("AWS_REGION")
        return region or boto3.Session().region_name or None

    @cached_property
    def _launcher(self) -> ClusterLauncher:
        if self._option_reader.has_temporary_directory:
            # This fails for a mistyped bucket, which mrjob would create.
            self.remote_storage.read_file(
                self._option_reader._opts["cloud_tmp_dir"] + self.run_name
            )
        options = self._mrjob_options | dict.fromkeys(_JOB_OPTIONS)
        options |= {"label": "softcanopy", "local_tmp_dir": self.scratch, "region": self.region}
        with translate_mrjob_errors(), translate_aws_errors("S3"):
            launcher = ClusterLauncher(**options)
        launcher.retry_policy = self._retry_policy
        if not launcher.get_cluster_id():
            launcher.check_release()
        return launcher


def _run_cleanup(cleanup: Callable[[], None]) -> None:
    """Report a failure of `cleanup` as a warning, so that it does not replace the run's result."""
    try:
        cleanup()
    except (InputError, RunError) as error:
        print(f"warning: {error}", file=sys.stderr)
