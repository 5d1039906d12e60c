"""Images and PDFs in a prompt or a tool's result."""

import hashlib
import re
from dataclasses import dataclass, field

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.errors import InvalidArgument, LimitExceeded

PDF = "application/pdf"
# The types that every provider takes, and how a file of each begins.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    PDF: rb".{0,1024}%PDF-",
}
MEDIA_TYPES = tuple(_SIGNATURES)


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a PDF, of up to 20 MiB, for a prompt or a tool's result.

    Attributes:
        media_type: `"image/png"`, `"image/jpeg"`, `"image/gif"`, `"image/webp"` or
            `"application/pdf"`. The data must begin as such a file does.
        digest: The SHA-256 of the data, in hexadecimal.
    """

    data: bytes = field(repr=False)
    media_type: str
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes | bytearray | memoryview):
            raise InvalidArgument(
                f"An attachment's data must be bytes, not {type(self.data).__name__}. "
                "For a file, pass Path(name).read_bytes()."
            )
        limits.check_one_of("media_type", self.media_type, MEDIA_TYPES)
        data = bytes(self.data)
        if len(data) > limits.ATTACHMENT_BYTES:
            raise LimitExceeded(
                f"The attachment is over the limit of {limits.ATTACHMENT_BYTES:,} bytes. "
                "Shrink it, or split it."
            )
        if not re.match(_SIGNATURES[self.media_type], data, re.DOTALL):
            raise InvalidArgument(
                f"The attachment is not {self.media_type}: it begins with {data[:12]!r}. "
                "Give the file's own bytes, and its true type."
            )
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "digest", hashlib.sha256(data).hexdigest())


@dataclass(frozen=True, slots=True)
class AttachmentInfo:
    """An attachment as an event shows it. `size` is in bytes, and `digest` is its SHA-256."""

    media_type: str
    size: int
    digest: str


class Unloaded(Attachment):
    """An attachment in a folded journal. It has no data: that is stored under the tree's root."""

    root_id: str

    def __init__(self, root_id: str, reference: Json) -> None:
        object.__setattr__(self, "root_id", root_id)
        object.__setattr__(self, "media_type", reference["media_type"])
        object.__setattr__(self, "digest", reference["digest"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unloaded) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def references(attachments: tuple[Attachment, ...]) -> list[Json] | None:
    """What a journal entry keeps of them."""
    return [
        {"media_type": each.media_type, "size": len(each.data), "digest": each.digest}
        for each in attachments
    ] or None


def nominal_size(attachments: tuple[Attachment, ...]) -> int:
    """How many characters of text they count as. Only a provider knows what they really cost."""
    return sum(24_000 if each.media_type == PDF else 6_000 for each in attachments)


def split(what: str, parts: object) -> tuple[str, tuple[Attachment, ...]]:
    """The text and the attachments of a string, an attachment, or a list of those."""
    listed = parts if isinstance(parts, list | tuple) else [parts]
    for part in listed:
        if not isinstance(part, str | Attachment):
            raise InvalidArgument(
                f"The {what} must be a string, or a list of strings and attachments, "
                f"not {type(part).__name__}."
            )
    if not listed:
        raise InvalidArgument(f"The {what} is an empty list. Put a string in it.")
    text = "\n\n".join(part for part in listed if isinstance(part, str))
    return text, tuple(part for part in listed if isinstance(part, Attachment))
