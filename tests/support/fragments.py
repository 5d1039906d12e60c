"""The manual's `py` blocks, for tests that can supply what one needs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def run_fragment(page, **names):
    """Runs a page's first fragment with these names given, and returns all its names."""
    code = re.findall(r"^```py\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M)[0]
    exec(code, names)
    return names
