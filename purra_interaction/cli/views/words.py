"""Small values in words."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from purra_interaction.domain.jsontext import Json
from purra_interaction.domain.messages import Usage

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clipped(text: str, most: int | None) -> str:
    if most is None or len(text) <= most:
        return text
    return f"{text[:most]}... ({count(len(text) - most, 'more character')})"


def age(moment: datetime) -> str:
    """The distance from now, in the largest unit that it holds twice."""
    seconds = abs((datetime.now(UTC) - moment).total_seconds())
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{int(seconds / size)}{unit}"


def when(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    distance = f"in {age(moment)}" if moment > datetime.now(UTC) else f"{age(moment)} ago"
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC ({distance})"


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def call_text(name: str, arguments: Json) -> str:
    return f"{name}({assignments(arguments)})"


def path_text(agent_path: Sequence[str]) -> str:
    return " > ".join(agent_path)


def risk_text(risk: str) -> str:
    return "HIGH RISK" if risk == "high" else f"{risk} risk"


def assignments(values: Json) -> str:
    """Values are quoted, as are odd names, so that one cannot pass for two."""
    return ", ".join(
        f"{name if name.isidentifier() else json_text(name)}={json_text(value)}"
        for name, value in values.items()
    )


def answer_text(value: object) -> str:
    if value is None:
        return "(skipped)"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)


def tokens_text(usage: Usage) -> str:
    about = "about " if usage.estimated else ""
    return f"{about}{count(usage.input_tokens, 'token')} in, {usage.output_tokens:,} out"


def usage_text(usage: Usage) -> str:
    calls = f"{count(usage.model_calls, 'model call')}, {count(usage.tool_calls, 'tool call')}"
    return f"{calls}, {tokens_text(usage)}"
