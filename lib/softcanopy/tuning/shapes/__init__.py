"""The choice of the clusters' shape, and the initial parameters of each shape."""
