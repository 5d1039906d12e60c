"""Receivers that post notifications over HTTP: signed JSON, or a Slack message."""

import base64
import socket
import ssl
import time
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime

import anyio

from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.base.retry_after import retry_after
from purra_interaction.domain.types.notifications import Notification
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument
from purra_interaction.extras import needing
from purra_interaction.integrations.slack import messages
from purra_interaction.runtime.worker.notifier import Undelivered

with needing("webhooks", "A webhook"):
    import httpx2
    import standardwebhooks

__all__ = ["SlackWebhook", "Webhook"]

_SHORTEST_SECRET = 24  # bytes, as Standard Webhooks asks
_LONGEST_INBOX_URL = 1000
# Slack takes one message a second, and allows short bursts.
_SLACK_INTERVAL = 1.0
_SLACK_BURST = 5
_CAUSES = {
    socket.gaierror: "Its host name was not found.",
    ssl.SSLCertVerificationError: "Its certificate is not trusted.",
    ssl.SSLError: "It does not speak TLS as expected.",
}


class Webhook:
    """Posts each notification as JSON, signed as Standard Webhooks. Any 2xx status accepts it.

    Args:
        secret: Base64 of at least 24 random bytes, with or without `whsec_` in front.
    """

    __name__ = "webhook"

    def __init__(self, url: str, secret: str) -> None:
        self._endpoint = _Endpoint(_url("webhook URL", url))
        self._signer = standardwebhooks.Webhook(_key(secret))

    async def __call__(self, notification: Notification) -> None:
        data: Json = to_json(notification)
        body = dumps({"type": data.pop("type"), "timestamp": data.pop("at"), "data": data})
        now = datetime.now(UTC)
        headers = {
            "webhook-id": notification.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(notification.id, now, body),
        }
        await self._endpoint.post(body, headers)


class SlackWebhook:
    """Posts each notification to a Slack incoming webhook, with what models wrote as plain text.

    Args:
        inbox_url: Where people reach the web inbox. Each message then links to it.
    """

    __name__ = "slack"

    def __init__(self, url: str, *, inbox_url: str | None = None) -> None:
        self._endpoint = _Endpoint(_url("Slack URL", url))
        self._inbox_url = None if inbox_url is None else _inbox(inbox_url)
        self._pace = _Pace(_SLACK_INTERVAL, _SLACK_BURST)

    async def __call__(self, notification: Notification) -> None:
        await anyio.sleep(self._pace.reserve(time.monotonic()))
        message = messages.of_notification(notification, self._inbox_url)
        await self._endpoint.post(dumps(message), {})


class _Pace:
    """A token bucket: `burst` posts at once, then one each `interval`."""

    def __init__(self, interval: float, burst: int) -> None:
        self._interval, self._burst = interval, burst
        self._full_at = 0.0

    def reserve(self, now: float) -> float:
        """Take the next turn, and say how many seconds away it is."""
        self._full_at = max(self._full_at, now) + self._interval
        return max(self._full_at - self._burst * self._interval - now, 0)


class _Endpoint:
    """A URL is often a credential. So this uses a bare transport: a client logs each URL."""

    def __init__(self, url: httpx2.URL) -> None:
        self._url, self._tls = url, httpx2.create_ssl_context()
        proxies = {} if urllib.request.proxy_bypass(url.host) else urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        self._proxy = proxy if proxy is None or "://" in proxy else f"http://{proxy}"

    async def post(self, body: str, headers: dict[str, str]) -> None:
        """It follows no redirect and reads no body. The worker sets the time limit."""
        headers = {"content-type": "application/json", "user-agent": "purra-interaction", **headers}
        request = httpx2.Request("POST", self._url, headers=headers, content=body.encode())
        try:
            async with httpx2.AsyncHTTPTransport(self._tls, proxy=self._proxy) as transport:
                response = await transport.handle_async_request(request)
                await response.aclose()
        except Exception as error:
            raise Undelivered(_cause(error)) from None
        if not response.is_success:
            moved = " Redirects are not followed." if response.is_redirect else ""
            raise Undelivered(
                f"It answered with status {response.status_code}.{moved}",
                retry_after=retry_after(response.headers),
                gone=response.status_code == httpx2.codes.GONE,
            )


def _cause(error: Exception) -> str:
    """Describe the failure ourselves: the client's message may quote the URL or the server."""
    link: BaseException | None = error
    while link:
        for kind, words in _CAUSES.items():
            if isinstance(link, kind):
                return words
        link = link.__cause__ or link.__context__
    return f"The connection failed ({type(error).__name__})."


def _url(what: str, text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, TypeError, ValueError):
        url = httpx2.URL(text)
        reachable = url.host and "%" not in url.host and (url.port or 0) < 2**16
        if url.scheme in ("http", "https") and reachable and not url.userinfo:
            return url
    raise InvalidArgument(
        f"The {what} is not valid. Write it as https://host/path, with no user or password."
    )


def _inbox(text: str) -> str:
    url = str(_url("inbox URL", text))
    if len(url) > _LONGEST_INBOX_URL or "?" in url or "#" in url:
        raise InvalidArgument("The inbox URL must be the inbox's front page, with no ? or #.")
    return url.rstrip("/")


def _key(secret: str) -> bytes:
    # The signer would drop what is not base64, and sign with however little is left.
    with suppress(AttributeError, TypeError, ValueError):
        text = secret.strip().removeprefix("whsec_").rstrip("=")
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        if len(key) >= _SHORTEST_SECRET:
            return key
    raise InvalidArgument(
        f"The webhook secret must be base64 of at least {_SHORTEST_SECRET} bytes. "
        "Make one with: openssl rand -base64 32"
    )
