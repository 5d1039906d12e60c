"""What goes with a decision, as it is typed: edited arguments, or amounts for budgets."""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice

from purra_interaction.cli.reading import parse_object, typed_text
from purra_interaction.domain import typed_durations
from purra_interaction.domain.budgets import Budgets
from purra_interaction.domain.jsontext import Json
from purra_interaction.domain.requests import Request
from purra_interaction.domain.runs import RunInfo
from purra_interaction.domain.typed_amounts import amount
from purra_interaction.domain.words import clipped, json_text
from purra_interaction.errors import (
    BudgetExceeded,
    DeadlineExceeded,
    InvalidArgument,
)

_BUDGETS = [name for name in Budgets.model_fields if name != "on_exhausted"]


def edit_of(request: Request, source: str, text: str) -> Json:
    first = dict(islice(request.call.arguments.items(), 1)) if request.call else {}
    return parse_object(source, typed_text(source, text), clipped(json_text(first), 80))


def extension_of(request: Request, source: str, text: str) -> float:
    return amount(request.budget.name if request.budget else "", source, text)


def extensions_of(run: RunInfo, typed: Sequence[str]) -> dict[str, float | datetime]:
    """Each `[BUDGET=]N` by its budget. With no name, that is the one which the run failed on."""
    amounts: dict[str, float | datetime] = {}
    for item in typed:
        name, _, text = item.rpartition("=")
        name = name.strip().replace("-", "_") or _spent(run)
        if name not in _BUDGETS:
            raise InvalidArgument(
                f"--extend needs a budget's name, as in max_model_calls=10: {', '.join(_BUDGETS)}."
            )
        if name in amounts:
            raise InvalidArgument(f"--extend gives {name} twice. Give it once.")
        if name == "deadline":
            amounts[name] = typed_durations.deadline("--extend", text)
        elif getattr(run.budgets, name) is None:
            raise InvalidArgument(f"Run {run.id} has no limit on {name}. Leave it out.")
        else:
            amounts[name] = amount(name, "--extend", text)
    return amounts


def _spent(run: RunInfo) -> str:
    if run.error_code == DeadlineExceeded.code:
        return "deadline"
    reason = run.reason if run.error_code == BudgetExceeded.code else None
    return next((name for name in _BUDGETS if name in (reason or "")), "")
