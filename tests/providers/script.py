"""What the strict server is told to say and what it heard, in no provider's format."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Call:
    """A tool call. A string of arguments is sent as it is; `id=None` gets a fresh id."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None

    @property
    def raw(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Say:
    """One streamed reply.

    Attributes:
        reasoning: Begin with signed, redacted and empty reasoning, or the API's nearest thing.
        stop: "end", "length" or "refusal". Anthropic's API also has the other keys of its `STOPS`.
        usage: Input and output tokens, or None to send no counts.
        fault: Strikes after the text, halfway through the last call if there is one. "drop"
            cuts the connection, "end" ends the body properly, "error" sends an error event,
            and "hold" waits for the client to hang up.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: bool = False
    stop: str = "end"
    usage: tuple[int, int] | None = (10, 5)
    fault: Literal["drop", "end", "error", "hold"] | None = None


@dataclass(frozen=True)
class Fail:
    """An HTTP error. The SDKs send a request three times if the status is 429 or 5xx."""

    status: int
    message: str = "It failed."
    code: str = "invalid_request_error"


@dataclass(frozen=True)
class Events:
    """Exactly these events, for one API's quirks."""

    events: Sequence[dict]


@dataclass(frozen=True)
class Received:
    """A request that was accepted. `results` holds the content of each tool result in it."""

    api: Literal["openai", "openai-chat", "anthropic"]
    body: dict
    headers: dict
    results: list[str]


class Invalid(Exception):
    """The provider would answer this request with a 400."""


# Stands in a stream of events where a `fault` may strike. The last one counts.
MIDWAY = object()


def require(condition, complaint):
    if not condition:
        raise Invalid(complaint)


def require_object(arguments):
    try:
        value = json.loads(arguments)
    except (TypeError, ValueError):
        value = None
    require(isinstance(value, dict), "arguments must be a string that holds a JSON object")


def sign(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def halves(text):
    middle = len(text) // 2
    return text[:middle], text[middle:]
