"""Input beyond these sizes is refused before any work starts."""

FEATURES = 4096
CANDIDATES = 100_000  # of one decision
STORES = 1000
DELAY = 100
STATE_SIZE = 20_000  # numbers in a state
DEMAND = 10_000  # mean or standard deviation, in units a day
CAPACITY = 10**9
TRANSITIONS = 10**13
PATHS = 10**7
ARRAY_CELLS = 2**27  # in any one working array: 1 GiB of doubles
TABLE_ROWS = 2**27
DISTINCT_CELLS = 5_000_000  # in a column of text
