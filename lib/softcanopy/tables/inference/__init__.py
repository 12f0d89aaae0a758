"""Inference of a file's dialect, header and column roles."""
