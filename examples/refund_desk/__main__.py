"""Plays the story, and leaves its files in a new folder."""

import asyncio
import os
import tempfile
from pathlib import Path

from .story.scenes import play

folder = Path(tempfile.mkdtemp(prefix="refund-desk-"))
os.environ["PURRA_DB"] = str(folder / "purra.db")
os.environ["SHOP_DB"] = str(folder / "shop.db")
os.environ["OUTAGE_FILE"] = str(folder / "outage")

asyncio.run(play(folder))
print(f"\nThe databases, the audit export and the workers' log are in {folder}")
