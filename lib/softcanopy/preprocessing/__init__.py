"""The data profile, and the transform from input units to the feature space."""
