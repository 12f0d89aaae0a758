"""Canopy, fuzzy k-means and hard k-means, independent of where a scan runs."""
