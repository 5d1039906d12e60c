"""What a provider's error is taken to mean, and how long it asks to wait."""

import json
from types import SimpleNamespace

import anyio
import pytest

from purra_interaction.errors import ModelError
from purra_interaction.providers import failures
from tests.providers.helpers import request
from tests.providers.strict_server import KEY, Fail


def refusal(status, body, headers=None):
    cause = failures.cause_of(SimpleNamespace(body=body, headers=headers), [KEY])
    return failures.refused("m", status, cause, "KEY")


@pytest.mark.parametrize(
    ("status", "code", "message", "kind"),
    [
        (429, None, "Too many tokens, please wait", "rate_limit"),
        (429, 429, "You exceeded your current quota. Please retry in 2s", "rate_limit"),
        (429, "rate_limit_exceeded", "Request too large for m on tokens per min", "context"),
        (429, "rate_limit_exceeded", "Rate limit reached for m on tokens per min", "rate_limit"),
        (429, "insufficient_quota", "Check your plan", "quota"),
        (400, None, "Your credit balance is too low", "quota"),
        (402, None, "Pay", "quota"),
        (403, None, "No", "auth"),
        (400, None, "API key not valid", "auth"),
        (408, None, "Late", "unavailable"),
        (529, None, "Overloaded", "unavailable"),
        (404, None, "No such model", "request"),
        (400, None, "max_tokens is too large", "request"),
        (413, None, "Big", "context"),
        (400, None, "The input token count (9) exceeds the maximum (8)", "context"),
        (400, None, "Input is too long for requested model", "context"),
        (400, None, "This model's maximum prompt length is 8", "context"),
        (500, None, "The request exceeds the available context size", "context"),
    ],
)
def test_a_refusal_has_its_kind(status, code, message, kind):
    assert refusal(status, {"error": {"code": code, "message": message}}).kind == kind


@pytest.mark.parametrize(
    ("code", "kind", "wait"),
    [
        ("rate_limit_exceeded", "rate_limit", 3),
        (429, "rate_limit", 3),
        ("overloaded_error", "unavailable", 3),
        (502, "unavailable", 3),
        ("insufficient_quota", "quota", None),
        ("permission_error", "auth", None),
        ("invalid_prompt", "request", None),
        (400, "request", None),
    ],
)
def test_an_error_in_a_stream_is_retried_only_if_it_can_pass(code, kind, wait):
    event = {"error": {"code": code, "message": "Please try again in 3s."}}
    error = failures.in_stream("m", failures.cause_of(event, []))
    assert (error.kind, error.retry_after, error.retryable) == (kind, wait, bool(wait))


@pytest.mark.parametrize(
    ("headers", "message", "wait"),
    [
        ({"retry-after": "7"}, "Try again in 3s", 7),
        ({"retry-after": "7", "retry-after-ms": "6500"}, "Slow", 6.5),
        (
            {
                "retry-after": "Fri, 01 Jan 2027 00:01:00 GMT",
                "date": "Fri, 01 Jan 2027 00:00:00 GMT",
            },
            "Slow",
            60,
        ),
        ({"retry-after": "Sun Nov  6 08:49:37 1994"}, "Slow", 0),
        *[({"retry-after": bad}, "Slow", None) for bad in ("-1", "nan", "inf", "soon", "")],
        ({}, "Please try again in 1m30.5s.", 90.5),
        ({}, "Please try again in 250ms. See the docs", 0.25),
        ({}, "Please retry after 6 seconds.", 6),
    ],
)
def test_the_wait_comes_from_the_headers_or_the_message(headers, message, wait):
    assert refusal(429, {"message": message}, headers).retry_after == wait


@pytest.mark.parametrize(
    "body",
    [
        {"message": "Failed", "metadata": {"raw": f"Bad {KEY}"}},
        {
            "message": "Failed",
            "metadata": {"raw": json.dumps({"error": {"message": f"Bad {KEY}"}})},
        },
        [{"error": {"message": f"Bad {KEY}"}}],
        {"error": f"Bad {KEY}"},
        {"detail": f"Bad {KEY}"},
    ],
)
def test_the_real_cause_is_found_wherever_a_server_puts_it(body):
    assert ": Bad [key]. Check" in str(refusal(400, body))


def test_an_adapter_passes_on_the_kind_and_the_wait(server, api):
    server.script = lambda received: Fail(429, "Slow down")
    with pytest.raises(ModelError) as caught:
        anyio.run(server.model(api).reply, request())
    assert (caught.value.kind, caught.value.retry_after) == ("rate_limit", 0.001)
