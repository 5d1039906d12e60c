"""Credentials are hidden in linear time. A pattern that takes longer meets the timeout."""

import pytest

from purra_interaction.base.credentials import redacted


@pytest.mark.parametrize("secret", ["s3cr3t-Value", "dXNlcjpwYXNz"])
@pytest.mark.parametrize(
    "text",
    [
        "429 for url 'https://shop.test/now?appid={}&sig={}'",
        "Max retries exceeded with url: /now?k={} (Caused by this)",
        "https://shop.test/#access={}",
        "https://shop.test/hook?{}{} failed",
        "postgresql://{}@db.test/shop",
        "redis://{}:{}/{}@db.test:6379",
        "Illegal header value b'Bearer {}'",
        "Authorization: Basic {}\r\nHost: shop.test",
        "X-Api-Key: {}",
        "{{'Authorization': '{}', 'Accept': 'text/plain'}}",
        "[(b'x-goog-api-key', b'{}')]",
        '{{\\"x-auth-token\\": \\"{}\\"}}',
        "host=db.test password={} port=1",
    ],
)
def test_a_credential_is_hidden_and_the_rest_is_kept(text, secret):
    hidden = redacted(text.format(*[secret] * 3))
    expected = text.replace("{}:{}/{}", "{}").replace("{}{}", "{}").format(*["***"] * 3)
    assert hidden == expected == redacted(hidden)


@pytest.mark.parametrize(
    "text",
    [
        "Bearer token missing. Basic authentication is off. Card authorization: declined",
        "password: Field required",
        "See https://shop.test:8443/@ann, or write to ann@shop.test. Why? x=1",
        r"String should match pattern '^https?://(www\.)?shop(?=x)'",
    ],
)
def test_text_without_a_credential_is_unchanged(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    "piece", ["a", "?", "?a", "?a=", "#a=.", "://", "://a:", ":", "token='", "bearer ", " ", "."]
)
def test_a_long_text_takes_linear_time(piece):
    assert redacted("https://a?a=" + piece * 100_000 + " end").endswith(("end", "***"))
