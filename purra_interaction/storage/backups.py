"""A backup file that appears whole, on disk, or not at all."""

import os
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path

from purra_interaction.errors import InvalidArgument, StorageError


def write_backup(fill: Callable[[Path], object], target: Path, mode: int) -> None:
    if os.path.lexists(target):
        raise InvalidArgument(f"{target} already exists. Give the backup a new file name.")
    try:
        with tempfile.TemporaryDirectory(prefix=".purra-backup-", dir=target.parent) as folder:
            partial = Path(folder, "copy").absolute()
            fill(partial)
            partial.chmod(mode)
            _flush(partial)
            partial.rename(target)
        _flush(target.parent)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StorageError(
            f"Cannot write the backup {target}: {cause}. Check its folder and the free space."
        ) from error


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
