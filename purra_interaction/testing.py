"""A scripted model and a movable clock, for testing agents without a provider or a wait."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from purra_interaction.concurrency.tasks import call
from purra_interaction.domain.types.messages import Reply
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.model import ModelRequest

__all__ = ["Clock", "FunctionModel"]


class FunctionModel:
    """A model that is `fn(request)`, sync or async, returning a `Reply` or a string.

    Decide from `request.messages`, not from a counter: the run may go on in another process.
    """

    def __init__(
        self,
        fn: Callable[[ModelRequest], Reply | str | Awaitable[Reply | str]],
        name: str = "function",
    ) -> None:
        self.name = name
        self._fn = fn

    async def reply(self, request: ModelRequest) -> Reply:
        """Call the function. A sync one gets a thread."""
        reply: Reply | str = await call(self._fn, request)
        return Reply(reply) if isinstance(reply, str) else reply


class Clock:
    """A clock that stands still until it is moved. Pass it to a store as `clock=`."""

    def __init__(self, start: datetime | None = None) -> None:
        if start is not None and not (isinstance(start, datetime) and start.tzinfo):
            raise InvalidArgument(f"`start` must be an aware datetime, not {start!r}.")
        self._now = start or datetime.now(UTC)

    def __call__(self) -> datetime:
        return self._now

    def advance(self, by: timedelta | float) -> None:
        """Move the clock on. What that makes due takes effect when the store is next used."""
        self._now += by if isinstance(by, timedelta) else timedelta(seconds=by)
