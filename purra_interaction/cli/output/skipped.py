"""Telling the user of the rows that a list left out, which the library only logs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from purra_interaction.base.log import log
from purra_interaction.cli.output.terminal import one_line, tell


class _Once(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "skipped") and (message := record.getMessage()) not in self.told:
            self.told.add(message)
            tell(f"purra: {one_line(message)}")


@contextmanager
def naming_skipped() -> Iterator[None]:
    log.addHandler(handler := _Once())
    try:
        yield
    finally:
        log.removeHandler(handler)
