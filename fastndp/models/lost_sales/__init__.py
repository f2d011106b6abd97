"""One item with lost sales."""

MODEL, FEATURES = "LostSales", ("projection.Projection",)
PRESETS = {"lost-sales": {"model": {"name": "lost-sales"}}}
