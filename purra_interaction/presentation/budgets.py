"""Budgets in words for people, such as "Out of money: $0.0180 of $0.0200 used"."""

import re
from datetime import timedelta

from purra_interaction.domain.types.budgets import Budgets
from purra_interaction.presentation.formatting import BUDGETS, amount_text

_NUMBER = r"(\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]\d+)?)"
# Matches the sentence that `domain.journal.wording.spent` stores.
_SPENT = re.compile(rf"\AThe budget ({'|'.join(BUDGETS)}) is spent: {_NUMBER} used of {_NUMBER}")


def reworded(reason: str) -> str:
    """A run's stored reason, or a request's detail. Only one about a spent budget changes."""

    def plain(found: re.Match[str]) -> str:
        used, limit = (float(number.replace(",", "")) for number in found.groups()[1:])
        return f"Out of {used_text(found[1], used, limit)}"

    return _SPENT.sub(plain, reason)


def used_text(budget: str, used: float, limit: float) -> str:
    return f"{BUDGETS[budget]}: {amount_text(budget, used)} of {amount_text(budget, limit)} used"


def limits_text(budgets: Budgets) -> str:
    """Every limit but the deadline."""
    limits = (
        (name, limit.total_seconds() if isinstance(limit, timedelta) else limit)
        for name, limit in budgets
        if name in BUDGETS and limit is not None
    )
    return "; ".join(f"{BUDGETS[name]}: {amount_text(name, limit)}" for name, limit in limits)
