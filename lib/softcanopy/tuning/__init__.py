"""Automatic choices. Each function returns its decision and modifies nothing."""
