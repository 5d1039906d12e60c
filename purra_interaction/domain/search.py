"""The text by which a run or a request is found, and the words of a search."""

import unicodedata
from collections.abc import Iterator

from purra_interaction.base.jsontext import Json

LENGTH = 2_000  # of a request's text, so that large arguments are not stored twice


def folded(text: str) -> str:
    """Without differences of case, width or spacing, and with nothing that a database refuses."""
    text = unicodedata.normalize("NFKC", text[:LENGTH]).casefold()
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(text.split())


def text_of_request(task: str, body: Json) -> str:
    """Short parts come first, so that a long argument does not push them out."""
    call = body.get("call", {})
    parts = [
        task,
        body.get("approval", {}).get("summary", ""),
        call.get("name", ""),
        *(question["prompt"] for question in body.get("questions", ())),
        *_leaves(call.get("arguments")),
    ]
    return folded(" ".join(sorted(parts, key=len)))


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
