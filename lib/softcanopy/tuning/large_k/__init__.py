"""The automatic choices for a large k."""
