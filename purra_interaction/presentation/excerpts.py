"""Short forms of tasks and requests, for rows and headings. No number is cut or left in part."""

import re

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.requests import Request
from purra_interaction.presentation import approvals, formatting

_TITLE = 80  # characters of a prompt that are stored as its run's title
_VALUE, _PROSE = 80, 300  # characters
_ITEMS = 10  # of a list
_LAST_WORD = re.compile(r"\s\S{0,30}$")
_LAST_NUMBER = re.compile(r"[\d\s.,'\u2019]+$")


def text(whole: str, most: int = _PROSE) -> str:
    return whole if len(whole) <= most else _broken_off(whole[:most])


def task(title: str) -> str:
    """A title of the full length was probably cut when it was stored, perhaps inside a number."""
    return title if len(title) < _TITLE else _broken_off(title)


def request(request: Request) -> str:
    """With the arguments as they now stand, after any edit."""
    if request.budget:
        return f"Out of {formatting.BUDGETS[request.budget.name]}. Allow more?"
    if not (current := approvals.current_call(request)):
        return " / ".join(text(question.prompt) for question in request.questions)
    if steps := formatting.proposed_plan(current):
        return text("Plan: " + "; ".join(step.text for step in steps))
    return call(current.name, current.arguments)


def call(tool: str, arguments: Json) -> str:
    """Every argument is there. Long text is shortened, so that it hides none of the others."""
    return formatting.call_text(tool, {name: _value(value) for name, value in arguments.items()})


def _value(value: object) -> object:
    if isinstance(value, dict):
        return {name: _value(each) for name, each in value.items()}
    if isinstance(value, list):
        rest = [f"… {len(value) - _ITEMS:,} more"] if value[_ITEMS:] else []
        return [*map(_value, value[:_ITEMS]), *rest]
    return text(value, _VALUE) if isinstance(value, str) else value


def _broken_off(start: str) -> str:
    return _LAST_NUMBER.sub("", _LAST_WORD.sub("", start)) + "…"
