"""The app that `purra mcp` serves in these tests. Its effects are lines in a file."""

import atexit
import os
import time
from pathlib import Path

from purra_interaction import tool

os.write(1, b"noise on import\n")
atexit.register(print, "noise on exit")


@tool(risk="high")
def refund(order: str) -> str:
    """Refund an order."""
    print("noise in a call")
    with open("effects", "a") as effects:
        effects.write(f"{order}\n")
    while Path("hold").exists():
        time.sleep(0.01)
    return f"Refunded {order}"


tools = [refund]
