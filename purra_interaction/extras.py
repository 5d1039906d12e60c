"""Importing what only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from purra_interaction.errors import InvalidArgument


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Around an import: if a package is missing, say which extra brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == __package__:
            raise
        raise InvalidArgument(
            f"{what} needs the {extra!r} extra. Install it from this project's path or git URL, "
            f"as in pip install '<path>[{extra}]': the PyPI package of this name is someone else's."
        ) from None
