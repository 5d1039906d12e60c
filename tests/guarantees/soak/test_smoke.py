"""The soak at its smallest, so that it stays in working order. `make soak` is the real one."""

import re

import pytest

from tests.guarantees.soak.__main__ import main

pytestmark = pytest.mark.on("sqlite")


def test_a_short_soak_completes_every_run_with_no_violation(db, capsys):
    assert main(["--db", db, "--workers", "2", "--runs", "8", "--kills", "6"]) == 0
    assert re.search(r"^runs completed +8$", capsys.readouterr().out, re.MULTILINE)
