"""Access to remote files through the Hadoop client that comes with Spark."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from softcanopy.jobs.storage.hdfs import HadoopStorage
from softcanopy.jobs.storage.hdfs_client import FileServerClient

_JAVA_OPTIONS = ("-Xmx256m", "-XX:CompressedClassSpaceSize=128m", "-XX:+UseSerialGC")
# YARN sets the first for a container; the others are those that Spark's own launcher reads.
_CLASS_PATH_VARIABLES = ("CLASSPATH", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_DIST_CLASSPATH")


@dataclass(frozen=True)
class FileServerSettings:
    """What any process of a Spark application needs to start a file server."""

    properties: dict[str, str]  # Hadoop's
    spark_home: str = ""  # if the process's environment names none

    @contextmanager
    def open_storage(self) -> Iterator[HadoopStorage]:
        """Yield a storage whose JVM starts with the first request."""
        entries = list(map(os.environ.get, _CLASS_PATH_VARIABLES))  # Spark's jars include py4j
        if spark_home := os.environ.get("SPARK_HOME", self.spark_home):
            entries += [f"{spark_home}/conf", f"{spark_home}/jars/*"]
        java = f"{home}/bin/java" if (home := os.environ.get("JAVA_HOME")) else "java"
        command = [java, *_JAVA_OPTIONS, "-XX:TieredStopAtLevel=1"]
        environment = os.environ | {"CLASSPATH": os.pathsep.join(filter(None, entries))}
        with closing(FileServerClient(command, self.properties, environment)) as client:
            yield HadoopStorage(client)
