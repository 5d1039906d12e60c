"""A store's counts and ages, for a person."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from purra_interaction.cli.output.tables import fields
from purra_interaction.domain.types.stats import Stats
from purra_interaction.presentation.formatting import duration_text


def stats_page(stats: Stats) -> list[str]:
    return fields(
        [
            ("Waiting requests", _total(stats.requests)),
            ("Longest wait for a person", _age(stats.oldest_waiting_age)),
            ("Runs", _total(stats.runs)),
            ("Longest wait for a worker", _age(stats.oldest_ready_age)),
            ("Blocked runs", f"{stats.blocked:,}"),
            ("Parked runs", f"{stats.parked:,}"),
            ("Queued runs", f"{stats.queued:,}"),
            ("Undelivered notifications", f"{stats.undelivered:,}"),
        ]
    )


def _total(counts: Mapping[Any, int]) -> str:
    parts = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
    return f"{sum(counts.values()):,} ({parts})" if parts else "0"


def _age(age: timedelta | None) -> str:
    return "none" if age is None else duration_text(age)
