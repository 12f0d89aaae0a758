"""Cluster and assign the rows of a Spark DataFrame, in the caller's own session."""

lazy from softcanopy.spark.frames import assign, cluster

__all__ = ["assign", "cluster"]
