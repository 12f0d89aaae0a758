"""The Spark engine: `submit` and `emr` start one step, in which `step` runs the whole command."""
