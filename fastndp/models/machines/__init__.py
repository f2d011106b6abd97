"""A line of failure-prone machines."""

MODEL, FEATURES = "Machines", ()
PRESETS = {"machines": {"model": {"name": "machines"}}}
