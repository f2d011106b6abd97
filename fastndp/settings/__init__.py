"""A run's settings: their tables, recipes, presets and files."""
