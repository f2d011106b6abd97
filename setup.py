"""All else is in setup.cfg. An index cannot follow relative links, so its README has none."""

import re
from pathlib import Path

from setuptools import setup

readme = Path("README.md").read_text(encoding="utf-8")
readme = re.sub(r"!\[.*?\]\((?!http).*?\)\n*", "", readme)
setup(long_description=re.sub(r"\[([^]]*)\]\((?!http)([^)#]*).*?\)", r"\1 (`\2`)", readme))
