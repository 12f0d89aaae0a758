"""EMR, against moto. Where a test needs results, the steps run on a real Hadoop."""

import io
import json
import os
import subprocess
import tarfile
import time
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path

import boto3
import pytest
from botocore.endpoint import Endpoint
from botocore.exceptions import ClientError, EndpointConnectionError

from helpers.aws import BUCKET, REGION, mock_account
from helpers.cli import get_cli_error, run_cli, run_cli_successfully
from helpers.cluster import assert_same_run, write_blob_files
from helpers.paths import PROJECT
from softcanopy.errors import RunError
from softcanopy.jobs import MRCanopy
from softcanopy.jobs.cli.main import main
from softcanopy.jobs.storage.s3 import ConnectionRetryPolicy

pytestmark = pytest.mark.emr

EMR_FLAGS = ["-r", "emr", "--check-cluster-every", 0]
FLAGS = [*EMR_FLAGS, "--cloud-tmp-dir", f"s3://{BUCKET}/tmp/"]
FKMEANS = ["fkmeans", "in/points.csv", "-c", "in/start.csv", "-o", f"s3://{BUCKET}/out"]
RUN = [*FKMEANS, *FLAGS]


@pytest.fixture
def aws(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_blob_files()
    with mock_account() as account:
        yield account


@pytest.fixture
def emr(aws, hadoop, tmp_path):
    """Steps run unchanged: Hadoop sees s3://bucket as a copy that is made before each step."""
    bucket_copy, site = tmp_path / "s3", hadoop.state / "home/etc/core-site.xml"
    settings = {
        "fs.s3.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        f"fs.viewfs.mounttable.{BUCKET}.linkFallback": bucket_copy.as_uri(),
    }
    properties = "".join(
        f"<property><name>{n}</name><value>{v}</value></property>" for n, v in settings.items()
    )
    original_site = site.read_text()
    site.write_text(original_site.replace("</configuration>", f"{properties}</configuration>"))

    def execute_step(arguments):
        assert arguments[0] == "hadoop-streaming"
        assert sum(map(len, arguments)) < 10_240
        aws.download_bucket(bucket_copy)
        jar, existing_keys = hadoop.state / "home/hadoop-streaming.jar", set(aws.list_keys())
        process = hadoop("jar", jar, *arguments[1:], check=False)
        print(process.stderr if process.returncode else "", file=aws.log)
        for path in bucket_copy.rglob("*"):
            key = str(path.relative_to(bucket_copy))
            if path.is_file() and path.suffix != ".crc" and key not in existing_keys:
                aws.write_object(key, path.read_bytes())
        return not process.returncode

    aws.execute_step, aws.log = execute_step, io.StringIO()
    aws.flags = [*FLAGS, "--python-bin", hadoop.python]
    yield aws
    site.write_text(original_site)
    print(aws.log.getvalue())


def raise_interrupt(arguments):
    raise KeyboardInterrupt


@pytest.mark.hadoop
def test_run_on_one_cluster_matches_inline_result(emr):
    header, *rows = Path("in/points.csv").read_text().splitlines(keepends=True)
    names = ["in/b c,1.csv", "in/a.csv"]  # the local file comes first, here and on EMR
    for index, name in enumerate(names):
        Path(name).write_text("".join([header, *rows[index::2]]))
    for name in (names[0], "in/start.csv"):
        emr.write_object(name, Path(name).read_bytes())
    options = ["--no-accelerate", "-x", 2, "-cl"]
    run_cli_successfully("fkmeans", *names, "-c", "in/start.csv", "-o", "inline", *options)
    out, start = f"s3://{BUCKET}/out 1", f"s3://{BUCKET}/in/start.csv"
    inputs = [f"s3://{BUCKET}/{names[0]}", names[1]]
    run_cli_successfully("fkmeans", *inputs, "-c", start, "-o", out, *options, *emr.flags)

    (cluster,) = emr.list_clusters()
    assert (cluster.state, len(cluster.steps)) == ("TERMINATED", 4)
    assert {key.split("/")[0] for key in emr.list_keys()} == {"in", "out 1"}
    uploads = [request["Key"].rpartition("/")[2] for request in emr.list_requests("PutObject")]
    assert uploads.count("0") == uploads.count("softcanopy-bundle.zip") == 1
    emr.download_bucket("after")
    assert_same_run("after/out 1", "inline")

    dump = run_cli_successfully(
        "clusterdump", "-i", out, "-of", "CSV", "-p", f"{out}/clusteredPoints", *FLAGS
    )
    assert dump.out.count(",") == 600
    run_cli_successfully("report", out, *FLAGS)
    assert "out 1/report.html" in emr.list_keys()
    assert len(emr.list_clusters()) == 1


@pytest.mark.hadoop
def test_script_on_user_cluster_matches_inline_result(emr):
    cluster = start_user_cluster()
    arguments = ["--t1", "6", "--t2", "4", "--no-conf", "in/points.csv"]
    flags = [*map(str, emr.flags), "--cluster-id", cluster]
    lines = []
    for job in (MRCanopy(arguments), MRCanopy(arguments + flags)):
        with job.make_runner() as runner:
            runner.run()
            lines.append(b"".join(runner.cat_output()))
    assert lines[0] == lines[1] != b""
    assert not emr.list_requests("TerminateJobFlows")
    assert not emr.list_keys()


@pytest.mark.hadoop
def test_resumed_run_on_user_cluster_matches_inline_result(emr):
    flags = [*emr.flags, "--cluster-id", start_user_cluster()]
    command_line = ["cluster", "in/points.csv", "-k", 3, "--whole-files", "--no-report"]
    run_cli_successfully(*command_line, "-o", "inline")
    execute = emr.execute_step
    emr.execute_step = lambda arguments: "assign.py" not in arguments[-1] and execute(arguments)
    assert run_cli(*command_line, "-o", "out", *flags).status == 1
    emr.execute_step = execute
    assert (
        "centres moved"
        not in run_cli_successfully(*command_line, "-o", "out", "--resume", *flags).err
    )
    assert_same_run("out", "inline")
    assert not emr.list_requests("TerminateJobFlows")
    assert not emr.list_keys()


@pytest.mark.hadoop
def test_task_error_is_reported_through_s3(emr):
    with open("in/points.csv", "a") as file:
        file.write("1,2\n" * 200_000 + "1,oops\n")
    assert "points.csv, line 200602: " in get_cli_error(*RUN, *emr.flags)
    assert [cluster.state for cluster in emr.list_clusters()] == ["TERMINATED"]
    assert not emr.list_keys()


def start_user_cluster():
    return boto3.client("emr", REGION).run_job_flow(
        Name="mine",
        ReleaseLabel="emr-7.13.0",
        Applications=[{"Name": "Hadoop"}],
        Instances={"InstanceCount": 1, "KeepJobFlowAliveWhenNoSteps": True},
    )["JobFlowId"]


def capture_bootstrap_scripts(aws):
    scripts = []
    aws.hooks["RunJobFlow"] = lambda: scripts.extend(
        aws.read_object(key).decode() for key in aws.list_keys() if key.endswith("/b.sh")
    )
    return scripts


def list_role_names():
    return [role["RoleName"] for role in boto3.client("iam").list_roles()["Roles"]]


def get_policy_statements(aws, role_suffix):
    requests = aws.list_requests("PutRolePolicy")
    (request,) = (request for request in requests if request["RoleName"].endswith(role_suffix))
    return json.loads(request["PolicyDocument"])["Statement"]


def is_allowed(statements, action, resource):
    return any(
        fnmatchcase(action, allowed_action) and fnmatchcase(resource, allowed_resource)
        for statement in statements
        for allowed_action in statement["Action"]
        for allowed_resource in statement["Resource"]
    )


def test_configuration_file_defines_the_cluster(aws):
    scripts = capture_bootstrap_scripts(aws)
    main([*map(str, RUN), "--conf-path", str(PROJECT / "conf/emr.conf")])
    (request,) = aws.list_requests("RunJobFlow")
    assert request["ReleaseLabel"].startswith("emr-7.")
    assert request["AutoTerminationPolicy"] == {"IdleTimeout": 900}
    assert request["Instances"]["KeepJobFlowAliveWhenNoSteps"]
    assert request["Tags"][0]["Key"] == "for-use-with-amazon-emr-managed-policies"
    assert [action["Name"] for action in request["BootstrapActions"]] == ["master", "idle timeout"]
    assert "python3.15" in scripts[0]
    for package in ("numpy", "pyarrow", "scipy"):
        assert f"{package}=={version(package)}" in scripts[0]
    ((step,),) = (request["Steps"] for request in aws.list_requests("AddJobFlowSteps"))
    arguments = step["HadoopJarStep"]["Args"]
    assert arguments[arguments.index("-mapper") + 1].startswith("python3.15 ")


def test_input_key_with_a_colon_never_reaches_hadoops_globber(aws):
    aws.write_object("in/12:00.csv", Path("in/points.csv").read_bytes())
    run_cli(*(f"s3://{BUCKET}/in/*.csv" if word == "in/points.csv" else word for word in RUN))
    ((step,),) = (request["Steps"] for request in aws.list_requests("AddJobFlowSteps"))
    arguments = step["HadoopJarStep"]["Args"]
    assert arguments[arguments.index("-input") + 1].endswith("/manifest")
    assert arguments.count("-input") == 1


def test_output_path_with_a_colon_starts_no_cluster(aws):
    assert "contains ':'" in get_cli_error(*RUN, "-o", f"s3://{BUCKET}/12:00")
    assert not aws.list_clusters()


def test_parsing_job_requests_tokens_for_the_input_file_systems(aws):
    run_cli(*RUN)
    ((step,),) = (request["Steps"] for request in aws.list_requests("AddJobFlowSteps"))
    expected = f"mapreduce.job.hdfs-servers=${{fs.defaultFS}},s3://{BUCKET}/"
    assert expected in step["HadoopJarStep"]["Args"]


def test_idle_script_backs_up_auto_termination(aws):
    keys = []
    aws.hooks["RunJobFlow"] = lambda: keys.extend(aws.list_keys())
    run_cli(*RUN)
    (request,) = aws.list_requests("RunJobFlow")
    script = request["BootstrapActions"][-1]["ScriptBootstrapAction"]
    assert request["AutoTerminationPolicy"] == {"IdleTimeout": 600}
    assert script["Args"] == ["900"]
    assert script["Path"].removeprefix(f"s3://{BUCKET}/") in keys


def test_named_interpreter_disables_bootstrap_and_release_check(aws):
    scripts = capture_bootstrap_scripts(aws)
    run_cli(*RUN, "--python-bin", "python3.15", "--release-label", "emr-6.15.0")
    assert len(aws.list_clusters()) == 1
    assert not scripts


@pytest.fixture
def placeholder_archive(aws):
    with tarfile.open("nodes.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("bin/python"))
    return "nodes.tar.gz"


def assert_step_uses_environment(aws, expected_suffix):
    arguments = aws.list_clusters()[0].steps[0].args
    archive_uri = arguments[arguments.index("-archives") + 1]
    assert archive_uri.startswith("s3://")
    assert archive_uri.endswith(f"{expected_suffix}#softcanopy-environment")
    mapper = arguments[arguments.index("-mapper") + 1]
    assert mapper.startswith("softcanopy-environment/bin/python ")
    (request,) = aws.list_requests("RunJobFlow")
    assert [action["Name"] for action in request["BootstrapActions"]] == ["idle timeout"]
    archive_arn = archive_uri.partition("#")[0].replace("s3://", "arn:aws:s3:::")
    assert is_allowed(get_policy_statements(aws, "-node"), "s3:GetObject", archive_arn)


@pytest.mark.parametrize("prefix", ["", "s3://apps/"], ids=["local", "s3"])
def test_environment_replaces_the_bootstrap(aws, placeholder_archive, prefix):
    run_cli(*RUN, "--environment", prefix + placeholder_archive)
    assert_step_uses_environment(aws, prefix + placeholder_archive)


def test_script_accepts_an_environment(aws, placeholder_archive):
    arguments = ["--t1=6", "--t2=4", "--no-conf", "--environment", placeholder_archive]
    job = MRCanopy([*arguments, *map(str, FLAGS), "in/points.csv"])
    with job.make_runner() as runner, pytest.raises(RunError, match="is FAILED"):
        runner.run()
    assert_step_uses_environment(aws, placeholder_archive)


def test_environment_is_rejected_on_a_release_with_old_glibc(aws, placeholder_archive):
    flags = ["--environment", placeholder_archive, "--release-label=emr-6.15.0"]
    assert "glibc 2.28" in get_cli_error(*RUN, *flags)


@pytest.mark.parametrize("release", ["--release-label=emr-6.15.0", "--image-version=5.36.0"])
def test_release_with_old_glibc_is_rejected(aws, release):
    assert "glibc 2.28" in get_cli_error(*RUN, release)
    assert not aws.list_clusters()


@pytest.mark.parametrize(
    ("failure", "expected_message"),
    [
        ("step", "is FAILED"),
        ("interrupt", "interrupted"),
        ("AddTags", "AddTags"),
        ("AddJobFlowSteps", "AddJobFlowSteps"),
    ],
)
def test_failure_removes_cluster_roles_and_files(aws, failure, expected_message):
    aws.denied_operations = {failure}
    if failure == "interrupt":
        aws.execute_step = raise_interrupt
    result = run_cli(*RUN)
    assert result.status == 1
    assert expected_message in result.err
    assert [cluster.state for cluster in aws.list_clusters()] == ["TERMINATED"]
    assert not aws.list_keys()
    assert not list_role_names()


@pytest.mark.parametrize("out", ["local", f"s3://{BUCKET}/out"])
def test_run_leaves_no_versions_in_a_versioned_bucket(aws, out):
    aws.s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    assert "is FAILED" in run_cli(*RUN, "-o", out).err
    assert not aws.s3.list_object_versions(Bucket=BUCKET).get("Versions")


def test_failed_termination_names_the_cluster_and_keeps_its_roles(aws):
    aws.denied_operations = {"TerminateJobFlows"}
    stderr = run_cli(*RUN).err
    assert f"cannot terminate the cluster {aws.list_clusters()[0].id}" in stderr
    assert len(list_role_names()) == 2


def test_failed_step_leaves_user_cluster_running(aws):
    unsafe_flags = ["--emr-action-on-failure", "TERMINATE_CLUSTER", "--cleanup-on-failure", "ALL"]
    assert run_cli(*RUN, "--cluster-id", start_user_cluster(), *unsafe_flags).status == 1
    (cluster,) = aws.list_clusters()
    assert cluster.steps[0].action_on_failure == "CONTINUE"
    for operation in ("TerminateJobFlows", "CancelSteps", "CreateRole"):
        assert not aws.list_requests(operation)


def test_interrupt_on_user_cluster_kills_the_application_before_cleanup(aws, tmp_path):
    yarn = tmp_path / "yarn"
    yarn.write_text(
        '#!/bin/sh\necho "$@" >>yarn.log\n'
        "printf 'Total number of applications:1\\n  Application-Id\\napplication_17_0004\\tjob\\n'"
    )
    yarn.chmod(0o755)

    def execute_step(arguments):
        if arguments[0] == "hadoop-streaming":
            raise KeyboardInterrupt
        job_arguments = aws.list_clusters()[0].steps[0].args
        job_output = job_arguments[job_arguments.index("-output") + 1]
        aws.write_object(f"{job_output.split('/', 3)[3]}part-00000", b"written after the cancel")
        return subprocess.run(arguments, env={"PATH": f"{tmp_path}:{os.defpath}"}).returncode == 0

    aws.execute_step = execute_step
    result = run_cli(*RUN, "--cluster-id", start_user_cluster(), "-D", "mapreduce.job.tags=team")
    assert result.status == 1
    assert "warning" not in result.err
    job_step, kill_step = aws.list_clusters()[0].steps
    assert (job_step.state, kill_step.state) == ("CANCELLED", "COMPLETED")
    tag = kill_step.args[-1]
    assert f"mapreduce.job.tags=team,{tag}" in job_step.args
    assert Path("yarn.log").read_text().splitlines() == [
        f"application -list -appTags {tag}",
        "application -kill application_17_0004",
    ]
    assert not aws.list_requests("TerminateJobFlows")
    assert not aws.list_keys()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([*RUN, "-o", f"s3://{BUCKET}/notes"], "exists"),
        ([*RUN, "-o", "s3://mistyped/out"], "NoSuchBucket"),
        ([*RUN, "--cloud-tmp-dir", "s3://mistyped/tmp"], "NoSuchBucket"),
        ([*RUN, "-o", "new", "--cloud-tmp-dir", "s3://mrjob-mistyped/tmp"], "NoSuchBucket"),
        (["cluster", f"s3://{BUCKET}/note", "-o", "new", *FLAGS], "no such file"),
        (["cluster", "hdfs:///in", "-o", "new", *FLAGS], "-r hadoop"),
        ([*FKMEANS, "-o", "new", *EMR_FLAGS], "--region"),
    ],
)
def test_invalid_arguments_create_no_cluster_or_bucket(aws, arguments, expected_message):
    aws.write_object("notes/notes.txt", b"mine")
    assert expected_message in get_cli_error(*arguments)
    assert not aws.list_requests("RunJobFlow")
    assert not aws.list_requests("CreateBucket")
    assert aws.list_keys() == ["notes/notes.txt"]


@pytest.mark.parametrize(
    ("variables", "flags", "expected_region"),
    [
        ({}, [], REGION),
        ({"AWS_DEFAULT_REGION": "eu-north-1"}, [], "eu-north-1"),
        ({"AWS_REGION": "ap-south-1", "AWS_DEFAULT_REGION": "eu-north-1"}, [], "ap-south-1"),
        ({"AWS_REGION": "ap-south-1"}, ["--region", "us-west-2"], "us-west-2"),
    ],
)
def test_cluster_and_temporary_bucket_use_the_expected_region(
    aws, monkeypatch, variables, flags, expected_region
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    stderr = run_cli(*FKMEANS, *EMR_FLAGS, *flags).err
    (cluster,) = aws.list_clusters(expected_region)
    (request,) = aws.list_requests("CreateBucket")
    assert request["CreateBucketConfiguration"] == {"LocationConstraint": expected_region}
    assert f"{cluster.id} in {expected_region}" in stderr
    assert request["Bucket"] in stderr


def test_launch_is_retried_until_the_instance_profile_propagates(aws):
    def reject_first_launches():
        if len(aws.list_requests("RunJobFlow")) < 3:
            error = {"Code": "ValidationException", "Message": "Invalid InstanceProfile: name."}
            raise ClientError({"Error": error}, "RunJobFlow")

    aws.hooks["RunJobFlow"] = reject_first_launches
    assert "is FAILED" in run_cli(*RUN).err
    assert len(aws.list_clusters()) == 1
    assert len(aws.list_requests("CreateInstanceProfile")) == 1


def test_node_role_is_limited_to_the_paths_of_the_run(aws):
    aws.write_object("in/points.csv", Path("in/points.csv").read_bytes())
    run_cli("fkmeans", f"s3://{BUCKET}/in", *RUN[2:])
    statements = get_policy_statements(aws, "-node")
    arguments = aws.list_clusters()[0].steps[0].args
    uris = [uri for word in arguments if word.startswith("s3://") for uri in word.split(",")]
    script = aws.list_requests("RunJobFlow")[0]["BootstrapActions"][0]["ScriptBootstrapAction"]
    for uri in [*uris, script["Path"], f"s3://{BUCKET}/in/points.csv"]:
        assert is_allowed(statements, "s3:GetObject", uri.replace("s3://", "arn:aws:s3:::"))
    job_output = arguments[arguments.index("-output") + 1].removeprefix(f"s3://{BUCKET}/")
    for action, key, is_expected in [
        ("s3:PutObject", f"{job_output}part-00000", True),
        ("s3:PutObject", "tmp/logs/j-1/stderr.gz", True),
        ("s3:PutObject", "in/points.csv", False),
        ("s3:DeleteObject", "out/model.json", False),
        ("s3:GetObject", "invoices/2026.csv", False),
        ("s3:GetObject", "tmp/another-run/input", False),
    ]:
        assert is_allowed(statements, action, f"arn:aws:s3:::{BUCKET}/{key}") == is_expected
    assert not is_allowed(statements, "s3:ListBucket", "arn:aws:s3:::another-bucket")
    assert {action.split(":")[0] for s in statements for action in s["Action"]} == {"s3", "kms"}


def test_node_policy_fits_the_iam_limit_with_many_inputs(aws):
    keys = [f"in/day={day}/points.csv" for day in range(120)]
    for key in keys:
        aws.write_object(key, b"x,y\n1,2\n")
    run_cli("fkmeans", *(f"s3://{BUCKET}/{key}" for key in keys), *RUN[2:])
    statements = get_policy_statements(aws, "-node")
    assert len(json.dumps(statements)) < 10_240
    assert is_allowed(statements, "s3:GetObject", f"arn:aws:s3:::{BUCKET}/{keys[-1]}")
    assert not is_allowed(statements, "s3:GetObject", f"arn:aws:s3:::{BUCKET}/invoices")


def test_service_role_is_limited_to_the_node_role_and_subnet(aws):
    run_cli(*RUN, "--iam-instance-profile", "nodes", "--subnet", "subnet-1")
    (request,) = aws.list_requests("AttachRolePolicy")
    assert request["PolicyArn"].endswith("/AmazonEMRServicePolicy_v2")
    statements, subnet = get_policy_statements(aws, "-service"), f"arn:aws:ec2:{REGION}:1:subnet"
    assert is_allowed(statements, "iam:PassRole", "arn:aws:iam::1:role/nodes")
    assert not is_allowed(statements, "iam:PassRole", "arn:aws:iam::1:role/administrator")
    assert is_allowed(statements, "ec2:RunInstances", f"{subnet}/subnet-1")
    assert not is_allowed(statements, "ec2:RunInstances", f"{subnet}/subnet-2")


def test_named_roles_need_no_iam_request(aws):
    run_cli(*RUN, "--iam-instance-profile", "nodes", "--iam-service-role", "service")
    (request,) = aws.list_requests("RunJobFlow")
    assert (request["JobFlowRole"], request["ServiceRole"]) == ("nodes", "service")
    assert not [name for name, _ in aws.requests if "Role" in name or "Profile" in name]


@pytest.mark.parametrize("operation", ["CreateRole", "CreateInstanceProfile"])
def test_missing_iam_permission_is_reported_without_a_fallback(aws, operation):
    aws.denied_operations = {operation}
    assert "--iam-instance-profile" in run_cli(*RUN).err
    assert not aws.list_requests("RunJobFlow")
    assert not list_role_names()


def simulate_outage(monkeypatch, operation, failure_count):
    """Fail `failure_count` attempts from the first `operation` on; return the retry delays."""
    get_response, delays, failures = Endpoint._do_get_response, [], []

    def get_response_or_fail(endpoint, request, model, context):
        if (failures or model.name == operation) and len(failures) < failure_count:
            failures.append(model.name)
            return None, EndpointConnectionError(endpoint_url=request.url)
        return get_response(endpoint, request, model, context)

    monkeypatch.setattr(Endpoint, "_do_get_response", get_response_or_fail)
    monkeypatch.setattr(time, "sleep", delays.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(delays))
    return delays


@pytest.mark.parametrize("operation", ["DescribeStep", "PutObject"])
def test_run_survives_a_network_outage(aws, monkeypatch, operation):
    delays = simulate_outage(monkeypatch, operation, failure_count=30)
    assert "is FAILED" in run_cli(*RUN).err  # the run has polled its first step to the end
    assert sum(delays) > 200


def test_permanent_outage_ends_the_run_after_one_timeout(aws, monkeypatch):
    delays = simulate_outage(monkeypatch, "DescribeStep", failure_count=10**6)
    result = run_cli(*RUN)
    assert result.status == 1
    assert "Could not connect" in result.err
    assert 1 <= sum(delays) / ConnectionRetryPolicy.timeout_seconds < 1.5


def test_unreachable_endpoint_fails_without_the_outage_timeout(aws, monkeypatch):
    delays = simulate_outage(monkeypatch, "ListObjectsV2", failure_count=10**6)
    assert "Could not connect" in run_cli(*RUN).err
    assert sum(delays) < 60
