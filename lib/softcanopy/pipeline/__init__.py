"""The steps that the Python functions and the driver share."""
