"""Writes a backup file so that it appears complete and flushed to disk, or not at all."""

import os
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path

from purra_interaction.errors import InvalidArgument, StorageError

_SIDE_FILES = ("-wal", "-shm", "-journal")


def write_backup(fill: Callable[[Path], object], target: Path, mode: int) -> None:
    # SQLite would replay a leftover write-ahead log of this name into the backup. It could also
    # delete a backup whose own name looks like another database's log.
    for ending in ("", *_SIDE_FILES):
        _refuse_taken(Path(f"{target}{ending}"))
    if target.name.endswith(_SIDE_FILES):
        raise InvalidArgument(f"SQLite uses names like {target}. Give the backup another ending.")
    try:
        with tempfile.TemporaryDirectory(prefix=".purra-backup-", dir=target.parent) as folder:
            partial = Path(folder, "copy").absolute()
            fill(partial)
            partial.chmod(mode)
            _flush(partial)
            try:
                os.link(partial, target)  # unlike a rename, this never overwrites a file
            except OSError:  # the name has been taken meanwhile, or this file system has no links
                _refuse_taken(target)
                partial.rename(target)
        _flush(target.parent)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StorageError(
            f"Cannot write the backup {target}: {cause}. Check its folder and the free space."
        ) from error


def _refuse_taken(path: Path) -> None:
    if os.path.lexists(path):
        raise InvalidArgument(f"{path} already exists. Give the backup a new file name.")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
