"""The code that a MapReduce task loads."""
