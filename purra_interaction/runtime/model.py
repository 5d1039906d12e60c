"""The protocol between the runner and a model."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from purra_interaction.domain.types.attachments import MEDIA_TYPES, Attachment
from purra_interaction.domain.types.messages import Message, Reply, ToolSpec
from purra_interaction.errors import InvalidArgument


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """Everything a model needs for one reply.

    Attributes:
        messages: The history. Each reply's calls are followed by their results, in call order,
            and the last message is never a reply.
        max_output_tokens: The most that this reply may generate, if there is a limit.
        on_text: Call it with each piece of the reply's text as it arrives, from any thread.
    """

    messages: Sequence[Message]
    instructions: str = ""
    tools: Sequence[ToolSpec] = ()
    max_output_tokens: int | None = None
    on_text: Callable[[str], None] = field(default=lambda text: None, repr=False, compare=False)


class Model(Protocol):
    """Anything that can reply. `reply` may raise a `ModelError`, whose `kind` says what the run
    does next. Any other exception fails the run.

    It may have `media_types`, the types of attachment that it takes. Without that, it gets all.
    """

    @property
    def name(self) -> str:
        """Such as `"openai:<model>"`. Opaque parts go back only to a model of the same name."""

    async def reply(self, request: ModelRequest) -> Reply:
        """Make one model call. It is cancelled when the run is stopped."""


def media_types_of(model: Model) -> Collection[str]:
    return getattr(model, "media_types", MEDIA_TYPES)


def check_takes(model: Model, attachments: Sequence[Attachment]) -> None:
    for each in attachments:
        if each.media_type not in (taken := media_types_of(model)):
            raise InvalidArgument(
                f"The model {model.name} cannot take {each.media_type}. It takes "
                f"{', '.join(sorted(taken)) or 'only text'}. Convert it, or use another model."
            )


def provider_and_model(name: str) -> tuple[str, str]:
    """The two parts of a model's name. The first is empty if the name has no provider."""
    provider, colon, model = str(name).removeprefix("pydantic-ai:").partition(":")
    if not colon:
        return "", provider
    return provider.removesuffix("-chat").removesuffix("-responses"), model
