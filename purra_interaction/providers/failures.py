"""What went wrong with a model call, as one line with the cause and the fix.

Only a stream that broke is `retryable`. The SDK has already retried a request that never got one.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from purra_interaction.base.jsontext import Json
from purra_interaction.errors import ModelError

_LONGEST_MESSAGE = 400
# A shorter key is a placeholder such as "x" or "none", and hiding it would garble the message.
_SHORTEST_SECRET = 6
_TOO_LONG = re.compile(r"context[ _](length|window|size|limit)|prompt is too long", re.IGNORECASE)
_LASTING = re.compile(r"invalid|policy|quota|billing|permission|authentication|not_found|mismatch")


@dataclass(frozen=True, slots=True)
class Cause:
    """A provider's error, fit to be stored and shown."""

    code: str
    message: str


def cause_of(error: Exception | Json, secrets: Iterable[str]) -> Cause:
    body = error if isinstance(error, dict) else getattr(error, "body", None)
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    details = body if isinstance(body, dict) else {}
    message = str(details.get("message") or body or error) or type(error).__name__
    for secret in map(str.strip, secrets):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, "[key]")
    line = " ".join(message.split())[:_LONGEST_MESSAGE].rstrip(".")
    return Cause(str(details.get("code") or details.get("type") or ""), line)


def missing_key(model: str, variable: str) -> ModelError:
    return ModelError(f"{model} has no API key. Set {variable}, or pass api_key= to the adapter.")


def misconfigured(model: str, cause: Cause) -> ModelError:
    return ModelError(f"{model} is set up wrongly: {cause.message}. Check its base URL and key.")


def unreachable(model: str, host: str, cause: Cause) -> ModelError:
    return ModelError(
        f"{model} could not be reached at {host or 'its base URL'}: {cause.message}. "
        "Check the base URL and the network, then continue the run."
    )


def context_exceeded(model: str, detail: str) -> ModelError:
    return ModelError(
        f"The history does not fit the context window of {model}: {detail}. "
        "Use a model with a larger window, shorter tool results or a new conversation."
    )


def broken_stream(model: str, detail: str) -> ModelError:
    return ModelError(f"The reply of {model} broke off: {detail}. Try again.", retryable=True)


def in_stream(model: str, cause: Cause) -> ModelError:
    if _TOO_LONG.search(f"{cause.code} {cause.message}"):
        return context_exceeded(model, cause.message)
    if _LASTING.search(cause.code):
        return ModelError(
            f"{model} failed with {cause.code}: {cause.message}. Fix that, then continue the run."
        )
    return broken_stream(model, cause.message)


def refused(model: str, status: int, cause: Cause, key_variable: str) -> ModelError:
    if status == 413 or _TOO_LONG.search(f"{cause.code} {cause.message}"):
        return context_exceeded(model, cause.message)
    if status in (401, 403):
        fix = f"Check {key_variable} or api_key=, and that the key may use this model"
    elif status == 404:
        fix = "Check the model's name and the base URL"
    elif status in (402, 429):
        fix = "Check the account's quota, or wait and continue the run"
    elif status >= 500 or status == 408:
        fix = "Wait, then continue the run"
    else:
        fix = "Check the model's options and the tools' schemas"
    return ModelError(f"{model} answered HTTP {status}: {cause.message}. {fix}.")
