"""Functions and docstrings as people write them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Annotated, Unpack

import anyio
import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from purra_interaction import InvalidArgument, tool
from purra_interaction.runtime.tools.argument_schema import same_types

if TYPE_CHECKING:
    from fractions import Fraction

    from purra_interaction import ToolContext


def run(function, **arguments):
    made = tool(function)
    return anyio.run(partial(made.act, gated=False), made._review(arguments).arguments, "context")


def test_types_may_be_local_quoted_or_known_only_to_a_type_checker():
    class Seat(BaseModel):
        row: int

    def book(ctx: ToolContext, seats: list["Seat"], /, db: Fraction) -> Fraction:  # noqa: UP037
        return ctx, seats[0].row, db

    assert run(partial(book, db="db"), seats=[{"row": 4}]) == ("context", 4, "db")
    with pytest.raises(InvalidArgument, match=r"Fraction.*TYPE_CHECKING"):
        tool(book)


def test_a_callable_object_is_named_and_described_by_its_class():
    class Search:
        """Search the catalogue."""

        class Query(BaseModel):
            term: str

        async def __call__(self, query: Query):
            """Each call is billed."""
            return query.term

    spec = tool(Search()).spec
    assert spec.name == "Search"
    assert spec.description == "Search the catalogue.\n\nEach call is billed."
    assert run(Search(), query={"term": "lamp"}) == "lamp"


def test_variadic_parameters_are_a_list_and_an_object_that_overrides_nothing():
    class Options(TypedDict, total=False):
        size: int

    def tag(first: str, *rest: str, tenant: str, **labels: str):
        return first, rest, tenant, labels

    def draw(**options: Unpack[Options]):
        return options

    bound = partial(tag, tenant="acme")
    assert run(bound, first="a", rest=["b"], labels={"k": "v"}) == ("a", ("b",), "acme", {"k": "v"})
    with pytest.raises(ValueError, match="labels cannot hold tenant"):
        run(bound, first="a", labels={"tenant": "other"})
    assert (run(draw), run(draw, options={"size": 2})) == ({}, {"size": 2})


@pytest.mark.parametrize(
    ("entry", "rest"),
    [
        ("Args:\n    n (int): How\n        many.", "Never on Sundays.\n\nReturns:\n    Cents."),
        ("Parameters\n----------\nn : int\n    How many.", "Warnings\n--------\nIt is billed."),
        (":param int n: How many.", ":raises KeyError: If unknown."),
        ("@param n: How many.", "@return: Cents."),
    ],
)
def test_the_whole_docstring_reaches_the_model(entry, rest):
    def count(n: int): ...

    count.__doc__ = f"Count.\n\n{entry}\n\n{rest}"
    spec = tool(count).spec
    assert spec.description == f"Count.\n\n{rest}"
    assert spec.parameters["properties"]["n"]["description"].split() == ["How", "many."]


def test_every_description_of_a_parameter_is_kept_and_none_changes_its_type():
    def plain(town: str): ...
    def wordy(town: Annotated[str, Field(description="A town."), "In English."]):
        """
        Args:
            town: Not a village.
        """

    def other(town: int): ...

    schema = tool(wordy).spec.parameters
    assert schema["properties"]["town"]["description"] == "A town.\nIn English.\nNot a village."
    assert same_types(schema, tool(plain).spec.parameters)
    assert not same_types(schema, tool(other).spec.parameters)
