"""Text and JSON from arguments, files and stdin, however they were saved."""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from purra_interaction.base import limits
from purra_interaction.base.jsontext import loads_strict
from purra_interaction.domain.types.attachments import MEDIA_TYPES, Attachment
from purra_interaction.errors import InvalidArgument, LimitExceeded

STDIN = "-"


def typed_text(what: str, text: str) -> str:
    """Decode an argument in which Python kept bytes that the locale cannot read as surrogates."""
    try:
        text.encode()
    except UnicodeEncodeError:
        try:
            return os.fsencode(text).decode()
        except UnicodeError:
            raise InvalidArgument(
                f"There are bytes in {what} that are not UTF-8. Set the terminal to UTF-8."
            ) from None
    return text


def read_text(path: str) -> str:
    """A file, or stdin for `-`, in UTF-8, UTF-16 or UTF-32."""
    data = _read_bytes(path)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidArgument(
            f"{_name(path)} is not Unicode text (line {line}). Save it as UTF-8."
        ) from None
    # Re-saving can double the BOM, and DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n")


def read_object(path: str, example: str) -> dict[str, Any]:
    """The JSON object in a file. `example` shows the person what one would look like."""
    return parse_object(_name(path), read_text(path), example)


def parse_object(source: str, text: str, example: str) -> dict[str, Any]:
    fix = f"Give one JSON object, such as {example}."
    if not text.strip():
        raise InvalidArgument(f"{source} is empty. {fix}")
    try:
        value = loads_strict(text)
    except json.JSONDecodeError as error:
        fault = f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
        # Quote the text at the error, so that a comment, code fence or curly quote is seen.
        if rest := text[error.pos : error.pos + 20].partition("\n")[0]:
            fault += f", at {rest!r}"
        raise InvalidArgument(f"{source} is not JSON ({fault}). {fix}") from None
    except ValueError as error:
        raise InvalidArgument(f"{source} cannot be used: {error}. {fix}") from None
    if not isinstance(value, dict):
        raise InvalidArgument(f"{source} holds JSON that is not an object. {fix}")
    limits.check_depth("JSON", value)
    return value


def read_attachment(path: str) -> Attachment:
    """An image or a PDF. Its content tells which, since a download's name often does not."""
    data = _read_bytes(path, limits.ATTACHMENT_BYTES)
    for media_type in MEDIA_TYPES:
        with suppress(InvalidArgument):
            return Attachment(data, media_type)
    raise InvalidArgument(f"Cannot attach {path!r}. Give a PNG, JPEG, GIF, WebP or PDF file.")


def _read_bytes(path: str, most: int = limits.PAYLOAD_BYTES) -> bytes:
    try:
        if path == STDIN:
            data = sys.stdin.buffer.read(most + 1) if sys.stdin else b""
        else:
            with open(path, "rb") as file:
                data = file.read(most + 1)
    except OSError as error:
        raise InvalidArgument(f"Cannot read {path!r}: {error.strerror}. Check the path.") from None
    if len(data) > most:
        raise LimitExceeded(f"{_name(path)} is over the limit of {most:,} bytes. Shorten it.")
    return data


def _name(path: str) -> str:
    return "Standard input" if path == STDIN else f"The file {path}"
