"""The part of reading a streamed reply that is the same for every provider."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from purra_interaction.base.jsontext import Json, loads
from purra_interaction.domain.types.messages import Reply, Usage

REFUSAL = "The model refused to reply."


class Reader(ABC):
    """Gathers events. Text enters only by `say`, so what was shown is what gets stored."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.stop: str | None = None
        self.error: Json | None = None
        self.usage: Usage | None = None
        self._on_text = on_text
        self._pieces: list[str] = []

    def take(self, data: str) -> None:
        """Take in the data of one server-sent event."""
        try:
            event = loads(data)
        except ValueError:
            event = None
        if not isinstance(event, dict):
            self.error = {"message": "the server sent an event that is not a JSON object"}
        elif is_error(event):
            self.error = event
        else:
            try:
                self.feed(event)
            except (AttributeError, LookupError, TypeError):
                self.error = {"message": "the server sent an event that does not fit its API"}

    @abstractmethod
    def feed(self, event: Json) -> None:
        """Take in the next event. Unknown events are ignored."""

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def say(self, piece: str | None) -> None:
        if piece:
            self._pieces.append(piece)
            self._on_text(piece)

    def refusal(self, explanation: str | None = None) -> Reply:
        if not self.text.strip():
            self.say(explanation or REFUSAL)
        return Reply(self.text, usage=self.usage)


def is_error(event: object) -> bool:
    return isinstance(event, dict) and bool(event.get("error") or event.get("type") == "error")


def usage_of(
    input_tokens: int | None,
    output_tokens: int | None,
    cache_read: int | None = None,
    cache_write: int | None = None,
) -> Usage | None:
    # Servers that do not count send zeros, under which a budget would never run out.
    if not input_tokens or output_tokens is None:
        return None
    return Usage(
        input_tokens,
        output_tokens,
        cache_read_tokens=cache_read or 0,
        cache_write_tokens=cache_write or 0,
    )
