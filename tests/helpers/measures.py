"""Custom measures, in a module that tests can name as `helpers.measures:Class`."""

import numpy as np


class Taxicab:
    def distance(self, a, b):
        return np.abs(a - b).sum(axis=-1)
