"""Any tree of sites, under a law of demand or a history of sales."""

MODEL, FEATURES = "Network", ()
PRESETS = {"network": {"model": {"name": "network"}}}
