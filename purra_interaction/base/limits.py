"""How large things may be, and the checks that enforce it."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from purra_interaction.base.jsontext import dumps_strict, loads, paired
from purra_interaction.errors import InvalidArgument, LimitExceeded

T = TypeVar("T")

PAYLOAD_BYTES = 8 * 1024 * 1024
ATTACHMENT_BYTES = 20 * 1024 * 1024
ANSWER_BYTES = 256 * 1024
QUESTIONS = 20
CHOICES = 100
JSON_DEPTH = 64
NAME_LENGTH = 255
SEARCH_WORDS = 10
LABELS = 20
LABEL_BYTES = 250  # of its name and value, so that its index entry fits on PostgreSQL
TREE_DEPTH = 5
TREE_RUNS = 200

_NESTS = (dict, list, tuple)


def check_text(what: str, text: str, limit: int = PAYLOAD_BYTES) -> str:
    """Return the text as it will read back from storage."""
    if not isinstance(text, str):
        raise InvalidArgument(f"The {what} must be a string, not {type(text).__name__}.")
    size = len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))
    if size > limit:
        raise LimitExceeded(f"The {what} is {size:,} bytes; the limit is {limit:,}. Shorten it.")
    return paired(text)


def check_name(what: str, name: str) -> str:
    """Return the name as it will read back from storage."""
    if not isinstance(name, str) or not name:
        raise InvalidArgument(f"The {what} must be a string that is not empty, not {name!r}.")
    if len(name) > NAME_LENGTH:
        raise LimitExceeded(
            f"The {what} has {len(name):,} characters; the limit is {NAME_LENGTH}. Shorten it."
        )
    return paired(name)


def check_depth(what: str, value: object) -> None:
    level = [value] if isinstance(value, _NESTS) else []
    for _ in range(JSON_DEPTH + 1):
        if not level:
            return
        below = {}  # by identity, so that a value which contains itself cannot multiply
        for nest in level:
            for item in nest.values() if isinstance(nest, dict) else nest:
                if isinstance(item, _NESTS):
                    below[id(item)] = item
        level = list(below.values())
    raise LimitExceeded(f"The {what} must not be nested more than {JSON_DEPTH} deep. Flatten it.")


def check_json(what: str, value: object) -> Any:
    """Return the value as it will read back from storage."""
    if value is None:
        return None
    check_depth(what, value)
    try:
        text = dumps_strict(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"The {what} must be plain JSON: {error}.") from None
    return loads(check_text(what, text))


def check_revision(revision: int | None) -> None:
    if revision is not None and type(revision) is not int:
        raise InvalidArgument(f"`revision` must be a whole number, not {revision!r}.")


def check_count(what: str, count: int) -> int:
    if type(count) is not int or not 0 < count < 2**31:
        raise InvalidArgument(f"`{what}` must be a whole number above 0, not {count!r}.")
    return count


def check_one_of(what: str, value: T, allowed: Collection[object]) -> T:
    if value not in allowed:
        names = ", ".join(str(name) for name in allowed if name is not None)
        raise InvalidArgument(f"`{what}` must be one of {names}, not {value!r}.")
    return value


def check_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    """Return the labels as they will read back from storage."""
    if not isinstance(labels, Mapping | None):
        raise InvalidArgument(f'`labels` must be like {{"order": "A7"}}, not {labels!r}.')
    if labels and len(labels) > LABELS:
        raise LimitExceeded(f"There are {len(labels)} labels; the limit is {LABELS}. Drop some.")
    checked = {
        check_name("label's name", name): check_name(f"value of the label {name!r}", value)
        for name, value in (labels or {}).items()
    }
    for name, value in checked.items():
        if "=" in name:  # the command line and the HTTP API write a label as NAME=VALUE
            raise InvalidArgument(f"A label's name cannot hold `=`, as {name!r} does. Rename it.")
        check_text(f"label {name!r}", name + value, LABEL_BYTES)
    return checked
