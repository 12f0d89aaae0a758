"""Decoders for Mahout's and Hadoop's binary files."""
