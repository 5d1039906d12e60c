"""A process that may start no more threads."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from purra_interaction import StorageError
from tests.support.processes import PATIENCE


@contextmanager
def no_new_threads():
    with patch.object(threading.Thread, "start", side_effect=RuntimeError("can't start")):
        yield


def test_a_running_thread_serves_the_jobs_that_got_none_of_their_own(store):
    database, go_on = store._backend.database, threading.Event()
    first = database.write(lambda tx: go_on.wait(PATIENCE))
    try:
        with no_new_threads():
            database.listen()
            second = database.write(lambda tx: "served")
    finally:
        go_on.set()

    assert (first.result(PATIENCE), second.result(PATIENCE)) == (True, "served")


def test_a_job_with_no_thread_is_refused_and_the_next_is_served(reopen):
    database, served = reopen()._backend.database, []
    with no_new_threads(), pytest.raises(StorageError, match="Cannot start a thread"):
        database.write(lambda tx: served.append("refused"))

    database.write(lambda tx: served.append("next")).result(PATIENCE)

    assert served == ["next"]
