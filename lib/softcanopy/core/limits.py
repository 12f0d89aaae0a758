"""Size limits. A run that exceeds one is rejected before it can exhaust memory."""

MAX_DENSE_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 2**31 - 1
MAX_LINE_BYTES = 32 * 2**20
MAX_CLUSTERS = 100_000
MIN_LARGE_K = 256  # from this k, the start and the iteration avoid visiting every pair
MAX_SHAPED_CLUSTERS = 250  # ellipsoids or connected clusters
MAX_CENTER_VALUES = 200_000_000  # k x the columns that occur
LARGE_ARRAY_VALUES = 250_000  # a model's larger arrays are stored in binary
MAX_CANOPIES = 10_000  # the default of `max_canopies`
MAX_MAGNITUDE = 1e150  # sums of squares of larger values could overflow
MAX_FUZZINESS = 50  # beyond it u ** m underflows for large k
