"""What went wrong with a model call: its kind, and one line with the cause and the fix.

Only a stream that broke is `retryable`. The SDK has already retried a request that never got one.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from purra_interaction.base.jsontext import Json
from purra_interaction.base.retry_after import retry_after
from purra_interaction.concurrency.interruptions import with_causes
from purra_interaction.errors import ErrorKind, ModelError

_LONGEST_MESSAGE = 400
# A shorter key is a placeholder such as "x" or "none", and hiding it would garble the message.
_SHORTEST_SECRET = 6

# Searched for in an error's codes and message.
_NO_QUOTA = re.compile(
    r"insufficient[ _](quota|credits|balance|funds)|credit balance is too low"
    r"|billing_(error|hard_limit|not_active)|exceeded_current_quota|specified API usage limits",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(
    r"rate[ _-]?limit|too[ _]many[ _]requests|resource_exhausted|throttl", re.IGNORECASE
)
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too (long|large)"
    r"|maximum prompt length|input token count.{0,40} exceeds|exceeded model token limit"
    r"|input tokens exceed|too many (input )?tokens|reduce the length of the messages"
    r"|longer than the maximum model length|request_too_large",
    re.IGNORECASE,
)
# One request is larger than a whole minute's allowance, so waiting cannot help, but compacting can.
_NEVER_FITS = re.compile(r"request too large for .{0,200} on tokens per min", re.IGNORECASE)
_BAD_KEY = re.compile(r"authentication_error|invalid_api_key|API key not valid", re.IGNORECASE)

# Searched for in the codes alone, when there is no HTTP status to go by.
_KINDS_OF_CODES: dict[str, ErrorKind] = {
    "quota|billing": "quota",
    "permission|authentication": "auth",
    "invalid|policy|content_filter|not_found|mismatch": "request",
}
_KINDS_OF_STATUSES: dict[int, ErrorKind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    408: "unavailable",
    409: "unavailable",  # a lock timed out, which both SDKs retry
    413: "context",
}

_SECONDS_IN = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|s|m|h)[a-z]* ?"
_WAIT = re.compile(rf"(?:try again|retry) (?:in|after) ((?:{_AMOUNT})+)")


@dataclass(frozen=True, slots=True)
class Cause:
    """A provider's error, fit to be stored and shown."""

    code: str
    message: str
    retry_after: float | None = None
    status: int | None = None  # the HTTP status that the error itself names


def cause_of(error: Exception | Json, secrets: Iterable[str]) -> Cause:
    body = error if isinstance(error, dict) else getattr(error, "body", None)
    details = _details(body)
    messages = [str(details.get("message") or details.get("detail") or body or error)]
    # A gateway such as OpenRouter says only that its provider failed, and attaches the reason.
    if isinstance(metadata := details.get("metadata"), dict) and (raw := metadata.get("raw")):
        messages.append(str(_details(raw).get("message") or raw))
    message = ": ".join(messages) or type(error).__name__
    for secret in map(str.strip, secrets):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, "[key]")
    line = " ".join(message.split())
    code = str(details.get("code") or details.get("type") or "")
    asked = retry_after(getattr(getattr(error, "response", error), "headers", None) or {})
    return Cause(
        code,
        line[:_LONGEST_MESSAGE].rstrip("."),
        _wait_in(line) if asked is None else asked,
        int(code) if re.fullmatch(r"[45]\d\d", code) else getattr(error, "status_code", None),
    )


def _details(body: Any) -> Json:
    """The object that describes the error, out of the wrappings that servers put around it."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {}
    inner = body.get("error")
    if isinstance(inner, str):
        return {"message": inner, **body}
    return inner if isinstance(inner, dict) else body


def _wait_in(message: str) -> float | None:
    """The seconds in words such as "try again in 1m30s"."""
    if found := _WAIT.search(message.lower()):
        return sum(float(n) * _SECONDS_IN[unit] for n, unit in re.findall(_AMOUNT, found[1]))
    return None


def _kind(cause: Cause, status: int | None) -> ErrorKind:
    words = f"{cause.code} {cause.message}"
    if _NO_QUOTA.search(words):
        return "quota"
    if _NEVER_FITS.search(words):
        return "context"
    # Before the length: a limit on tokens per minute also says "too many tokens".
    if status == 429 or (status is None and _RATE_LIMIT.search(words)):
        return "rate_limit"
    if _TOO_LONG.search(words):
        return "context"
    if _BAD_KEY.search(words):
        return "auth"
    if status is not None:
        return _KINDS_OF_STATUSES.get(status, "unavailable" if status >= 500 else "request")
    kinds = (kind for codes, kind in _KINDS_OF_CODES.items() if re.search(codes, cause.code))
    return next(kinds, "unavailable")


def missing_key(model: str, variable: str) -> ModelError:
    return ModelError(
        f"{model} has no API key. Set {variable}, or pass api_key= to the adapter.", kind="auth"
    )


def misconfigured(model: str, cause: Cause) -> ModelError:
    return ModelError(f"{model} is set up wrongly: {cause.message}. Check its base URL and key.")


def unreachable(model: str, host: str, cause: Cause, error: Exception) -> ModelError:
    if any(isinstance(each, httpx2.UnsupportedProtocol) for each in with_causes(error)):
        return misconfigured(model, Cause("", "its URL does not begin with http:// or https://"))
    return ModelError(
        f"{model} could not be reached at {host or 'its base URL'}: {cause.message}. "
        "Check the base URL and the network, then continue the run.",
        kind="unavailable",
    )


def context_exceeded(model: str, detail: str) -> ModelError:
    return ModelError(
        f"The history does not fit the context window of {model}: {detail}. "
        "Use a model with a larger window, shorter tool results or a new conversation.",
        kind="context",
    )


def broken_stream(model: str, detail: str) -> ModelError:
    return _try_again(model, Cause("", detail), "unavailable")


def _try_again(model: str, cause: Cause, kind: ErrorKind) -> ModelError:
    return ModelError(
        f"The reply of {model} broke off: {cause.message}. Try again.",
        retryable=True,
        kind=kind,
        retry_after=cause.retry_after,
    )


def in_stream(model: str, cause: Cause) -> ModelError:
    kind = _kind(cause, cause.status if (cause.status or 0) >= 400 else None)
    if kind == "context":
        return context_exceeded(model, cause.message)
    if kind in ("rate_limit", "unavailable"):
        return _try_again(model, cause, kind)
    return ModelError(
        f"{model} failed with {cause.code or 'an error'}: {cause.message}. "
        "Fix that, then continue the run.",
        kind=kind,
    )


def refused(model: str, status: int, cause: Cause, key_variable: str) -> ModelError:
    kind = _kind(cause, status)
    if kind == "context":
        return context_exceeded(model, cause.message)
    if kind == "auth":
        fix = f"Check {key_variable} or api_key=, and that the key may use this model"
    elif kind == "quota":
        fix = "Add to the account's credit or quota, then continue the run"
    elif kind == "rate_limit":
        fix = "Check the account's quota, or wait and continue the run"
    elif kind == "unavailable":
        fix = "Wait, then continue the run"
    elif status == 404:
        fix = "Check the model's name and the base URL"
    else:
        fix = "Check the model's options and the tools' schemas"
    return ModelError(
        f"{model} answered HTTP {status}: {cause.message}. {fix}.",
        kind=kind,
        retry_after=cause.retry_after,
    )
