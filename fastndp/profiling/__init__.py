"""Where the learning loop spends its time."""
