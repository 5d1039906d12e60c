"""All writing to stdout and stderr. Text is escaped, so that it cannot control the terminal."""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from typing import TextIO

from purra_interaction.presentation.formatting import visible

_UNLIMITED = sys.maxsize


class Heading(str):
    """A line that a terminal shows in bold."""


class Alert(str):
    """A line that a terminal shows in bold red. Its words must warn without the colour."""


_STYLES: dict[type[str], str] = {Heading: "1", Alert: "1;31"}


def say(*lines: str) -> bool:
    """Print results to stdout. Return False if the reader has closed the pipe."""
    return _write(sys.stdout, lines)


def tell(*lines: str, end: str = "\n") -> None:
    """Print messages to stderr."""
    _write(sys.stderr, lines, end)


def write(stream: TextIO | None, text: str) -> None:
    """Print part of a line."""
    _write(stream, (text,), end="")


def say_json(value: object) -> None:
    # As ASCII it is the same JSON in any locale, and holds nothing that `safe` would change.
    say(json.dumps(value, indent=2))


def safe(text: str) -> str:
    """Escape control and invisible characters, and any that the locale lacks. Keeps newlines."""
    encoding = getattr(sys.stdout, "encoding", None) or "ascii"
    return visible(text).encode(encoding, "backslashreplace").decode(encoding)


def one_line(text: str) -> str:
    return re.sub(r"\n\s*", " ", safe(text).expandtabs(1)).strip()


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def shares_screen() -> bool:
    """Whether stdout is a terminal, or goes to the same place as stderr."""
    with suppress(OSError, ValueError, AttributeError):
        return is_terminal(sys.stdout) or os.path.sameopenfile(
            sys.stdout.fileno(), sys.stderr.fileno()
        )
    return False


def columns() -> int:
    """How wide a line may be. In a pipe, lines stay whole for grep."""
    if is_terminal(sys.stdout) or os.environ.get("COLUMNS"):
        return shutil.get_terminal_size().columns
    return _UNLIMITED


def _write(stream: TextIO | None, lines: tuple[str, ...], end: str = "\n") -> bool:
    if stream is None:
        return False
    styled = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    try:
        for line in lines:
            style = styled and _STYLES.get(type(line))
            stream.write(f"\x1b[{style}m{safe(line)}\x1b[0m{end}" if style else safe(line) + end)
        stream.flush()
    except OSError as error:
        # Otherwise the flush at exit fails again, and prints a warning.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # A closed pipe, as with `| head`, must not stop the work or change the exit status.
        if not isinstance(error, BrokenPipeError):
            raise
        return False
    return True
