"""Answers given as name=value arguments and as JSON."""

import json
from collections.abc import Sequence

from purra_interaction.cli.reading import read_object, typed_text
from purra_interaction.domain.questions import Question
from purra_interaction.domain.typed_text import shown
from purra_interaction.errors import InvalidArgument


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
                f"{shown(name)} is answered twice. Answer it once, with commas between choices."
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
            f"{shown(pair)} is not name=value. Quote a value that has spaces, "
            f"and start it with its question's id: {', '.join(f'{id}=' for id in ids)}"
        )
    return name.strip(), value
