"""Tests that need a program which may not be installed."""

import os

import pytest

NO_SKIPS = "PURRA_TEST_NO_SKIPS"


def require(found, missing):
    """Return `found`. If there is none, skip the test for the reason `missing`; in CI, fail."""
    if found:
        return found
    if os.environ.get(NO_SKIPS) == "1":
        pytest.fail(f"{missing} ({NO_SKIPS}=1 forbids skipping.)", pytrace=False)
    pytest.skip(missing)
