"""Answers, edited arguments and amounts for budgets, as they are given on the command line."""

import json
from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from purra_interaction.base.jsontext import Json
from purra_interaction.cli.input.files import parse_object, read_object, typed_text
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.questions.text import quoted
from purra_interaction.domain.types.budgets import Budgets
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import parsing
from purra_interaction.presentation.formatting import clipped, json_text
from purra_interaction.presentation.parsing import amount


def gather(
    questions: Sequence[Question], pairs: Sequence[str], file: str | None
) -> dict[str, object]:
    ids = [question.id for question in questions]
    example = json.dumps(dict.fromkeys(ids[:3], "..."), ensure_ascii=False)
    answers = {} if file is None else read_object(file, example)
    for pair in pairs:
        name, value = _split(typed_text("an answer", pair), ids)
        if name in answers:
            raise InvalidArgument(
                f"{quoted(name)} is answered twice. Answer it once, with commas between choices."
            )
        answers[name] = value
    return answers


def _split(pair: str, ids: Sequence[str]) -> tuple[str, str]:
    # The model chose the ids, so one may itself hold "=".
    for id in sorted(ids, key=len, reverse=True):
        if pair.startswith(f"{id}="):
            return id, pair[len(id) + 1 :]
    name, equals, value = pair.partition("=")
    if not equals:
        raise InvalidArgument(
            f"{quoted(pair)} is not name=value. Quote a value that has spaces, "
            f"and start it with its question's id: {', '.join(f'{id}=' for id in ids)}"
        )
    return name.strip(), value


_BUDGETS = [name for name in Budgets.model_fields if name != "on_exhausted"]


def edit_of(request: Request, source: str, text: str) -> Json:
    first = dict(islice(request.call.arguments.items(), 1)) if request.call else {}
    return parse_object(source, typed_text(source, text), clipped(json_text(first), 80))


def extension_of(request: Request, source: str, text: str) -> float:
    return amount(request.budget.name if request.budget else "", source, text)


def extensions_of(
    run: RunInfo, typed: Sequence[str], failed_on: str | None
) -> dict[str, float | datetime]:
    """Each `[BUDGET=]N` by its budget. An amount with no name goes to the budget `failed_on`."""
    amounts: dict[str, float | datetime] = {}
    for item in typed:
        name, _, text = item.rpartition("=")
        name = name.strip().replace("-", "_") or failed_on or ""
        if name not in _BUDGETS:
            raise InvalidArgument(
                f"--extend needs a budget's name, as in max_model_calls=10: {', '.join(_BUDGETS)}."
            )
        if name in amounts:
            raise InvalidArgument(f"--extend gives {name} twice. Give it once.")
        if name == "deadline":
            amounts[name] = parsing.deadline("--extend", text)
        elif getattr(run.budgets, name) is None:
            raise InvalidArgument(f"Run {run.id} has no limit on {name}. Leave it out.")
        else:
            amounts[name] = amount(name, "--extend", text)
    return amounts
