"""What the driver sends to a job's tasks, and how a task reports an error."""

from dataclasses import dataclass
from typing import Any

from softcanopy import errors
from softcanopy.jobs.tasks.inputs import TaskInput
lazy from softcanopy.pipeline.assign import Assignment


@dataclass(frozen=True)
class DriverProcess:
    """Tasks run in the driver, use its threads, and raise their errors in it."""


@dataclass(frozen=True)
class Subprocess:
    """Tasks run in other processes of the driver's machine."""

    reports_failures: bool = True  # as output records, rather than by exiting with an error


@dataclass(frozen=True)
class ClusterNode:
    """Tasks share no disk with the driver, and fail so that Hadoop can retry them."""

    report_directory: str  # where tasks write their reports and errors
    properties: dict[str, str]  # the user's Hadoop properties, for access to the file system


type TaskContext = DriverProcess | Subprocess | ClusterNode


@dataclass(frozen=True)
class Plan[Task]:
    """A job's computation, the source of its blocks, and where its tasks run."""

    task: Task
    input: TaskInput
    context: TaskContext


@dataclass(frozen=True)
class ScriptPlan[Task](Plan[Task]):
    """The plan of a job script, whose output is cluster lines instead of a summary."""


@dataclass(frozen=True)
class AssignTask:
    assignment: Assignment
    directory: str  # for the part files


@dataclass(frozen=True)
class TaskFailure:
    """An error that a retry cannot fix, in a form that reaches the driver intact."""

    kind: str
    arguments: tuple[Any, ...]

    @classmethod
    def from_error(cls, error: errors.InputError | ModuleNotFoundError) -> TaskFailure:
        if isinstance(error, errors.InputError):
            return cls(type(error).__name__, error.args)
        package = str(error.name).partition(".")[0]
        return cls("RunError", (f"a node lacks the Python package {package}; install it there",))

    def to_error(self) -> Exception:
        error_type: type[Exception] = getattr(errors, self.kind, errors.InputError)
        return error_type(*self.arguments)


def raise_if_failure(record: Any) -> Any:
    """Return `record`, or raise its error if it is a `TaskFailure`."""
    if isinstance(record, TaskFailure):
        raise record.to_error()
    return record
