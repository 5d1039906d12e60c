"""A program that was written against a release keeps working."""

import pytest

from scripts import promises, references


@pytest.fixture(scope="module")
def today():
    return promises.today()


def test_no_released_name_argument_option_or_route_has_gone(today):
    released = set(promises.RELEASED.read_text().splitlines())
    assert promises.broken(released, today) == []
    assert today <= released, "To promise what is new, run `make docs`."


@pytest.mark.parametrize(
    "change",
    [
        "Agent.submit takes key=",
        "Worker takes store as argument 2",
        "ClarificationStore.sync.answer",
        "UserInputRequired.request_id",
        "NotFound.code is 'not_found'",
        "purra approve takes --remember",
        "POST /api/requests/{id}/answer takes the field answers",
        "GET /requests/{id}",
        "Agent.submit needs key",
        "purra list needs --limit",
    ],
)
def test_a_loss_or_a_new_demand_is_noticed(today, change):
    assert promises.broken(today, today ^ {change}) == [change]


@pytest.mark.parametrize("page", references.PAGES)
def test_a_reference_page_is_up_to_date(page):
    assert (references.DOCS / page).read_text() == references.text_of(page), "Run `make docs`."
