"""The `softcanopy` command."""
