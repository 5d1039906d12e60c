"""What a model is shown and what it says back, in no provider's format."""

from dataclasses import dataclass, field
from typing import Any

from purra_interaction.base.jsontext import Json, loads_exact
from purra_interaction.domain.types.attachments import Attachment


@dataclass(frozen=True, slots=True)
class Usage:
    """What was spent.

    Attributes:
        estimated: Some token count is our estimate.
        cache_read_tokens: The part of `input_tokens` that the provider read from its cache.
        cache_write_tokens: The part that it wrote to its cache.
        cost_usd: None if there are no tokens yet, or if any has no known price.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    estimated: bool = field(default=False, compare=False)
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        cost = None
        if self.cost_usd is not None or other.cost_usd is not None:
            costs = [u.cost_usd for u in (self, other) if u.total_tokens or u.cost_usd]
            cost = None if None in costs else dollars(sum(filter(None, costs)))
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.model_calls + other.model_calls,
            self.tool_calls + other.tool_calls,
            self.estimated or other.estimated,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            cost,
        )


def dollars(amount: float) -> float:
    """Without the noise that adding floats leaves."""
    return round(float(amount), 10)


@dataclass(frozen=True, slots=True)
class UserMessage:
    """A prompt."""

    text: str
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's wish to run a tool. `arguments` is a dict, or the provider's raw JSON string.

    `id` is the provider's. One that is empty or already taken is replaced before it is stored.
    """

    name: str
    arguments: Json | str = field(default_factory=dict)
    id: str = ""

    def parsed(self) -> Json:
        """The arguments as a dict. A `ValueError` says why they are not a JSON object."""
        if not isinstance(self.arguments, str):
            return self.arguments
        value = loads_exact(self.arguments) if self.arguments.strip() else {}
        if isinstance(value, str) and value.lstrip().startswith("{"):  # encoded twice
            value = loads_exact(value)
        if not isinstance(value, dict):
            raise ValueError(f"it is {self.arguments.strip()[:40]}")
        return value


@dataclass(frozen=True, slots=True)
class Reply:
    """One reply of a model.

    Attributes:
        usage: The tokens that the provider counted. Left out, they are estimated.
        incomplete: The reply was cut off. Its text is kept, and none of its calls runs.
        opaque: JSON that the provider needs back, such as signed reasoning. It is shown
            only to the model and the definition that produced it.
    """

    text: str = ""
    calls: "tuple[ToolCall, ...] | list[ToolCall]" = ()
    usage: Usage | None = None
    incomplete: bool = False
    opaque: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "calls", tuple(self.calls))


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The one result of the `ToolCall` whose `id` is `call_id`."""

    call_id: str
    name: str
    content: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()


Message = UserMessage | Reply | ToolResult


def attachments_of(message: Message) -> tuple[Attachment, ...]:
    return () if isinstance(message, Reply) else message.attachments


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json
