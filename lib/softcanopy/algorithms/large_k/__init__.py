"""Clustering with hundreds to many thousands of centers, without visiting every pair."""
