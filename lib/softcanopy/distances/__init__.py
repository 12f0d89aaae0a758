"""Distance measures and pairwise distances."""
