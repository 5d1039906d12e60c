"""What the command line and the web inbox may read of a store's or a run's private parts.

They import nothing from `storage` or `runtime`, so the few names that they need pass through here.
"""

from collections.abc import Mapping

from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import SECOND
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.domain.rules.settle import Settlement
from purra_interaction.domain.types.people import By, person_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import Verb
from purra_interaction.runtime import settling
from purra_interaction.runtime.follow.feed import Feed
from purra_interaction.storage.engine.open import is_postgres as is_postgres
from purra_interaction.storage.records import id_lookup


def name_of(store: ClarificationStore) -> str:
    """The database's path or URL as it may be shown, with no password."""
    return store._backend.database.name


def identity_of(store: ClarificationStore) -> str:
    return store._backend.database.identity


def location_of(store: ClarificationStore) -> str:
    """The database's full path, or its URL with any password."""
    return store._backend.database.location


def lease_seconds(store: ClarificationStore) -> float:
    return store._backend.lease / SECOND


def database_time(store: ClarificationStore) -> int:
    return store._backend.database.now()


def resolve(store: ClarificationStore, prefix: str, *things: id_lookup.Thing) -> str:
    """The one id that starts with `prefix`. This call blocks."""
    read = store._backend.read
    return run_blocking(read, lambda tx: id_lookup.resolve(tx, store._scope, prefix, things))


def check_edit(
    store: ClarificationStore, id: str, arguments: Mapping[str, object], by: By = None
) -> None:
    """Raise what approving with these arguments would, and store nothing. This call blocks."""
    edit = Settlement("approve", {"arguments": arguments}, None, None, person_of(by))
    run_blocking(settling.rehearse, store._backend, store._scope, id, edit)


async def settle_as_seen(
    store: ClarificationStore,
    id: str,
    verb: Verb,
    payload: Json,
    *,
    by: By,
    seen: int,
    key: str | None = None,
) -> Request:
    """Settle for a person who was shown the request at the revision `seen`.

    Unlike `revision=`, this lets two people vote from pages that they opened at the same time. A
    vote is still refused if the arguments have been edited since.
    """
    return await store._settle(id, Settlement(verb, payload, key, None, person_of(by), seen))


def feed_of(run: Run, after: int = 0) -> Feed:
    """A reader of the run's events. Each `read` returns only those stored since the last."""
    return run._feed(after)


def failed_budget(feed: Feed) -> str | None:
    """The budget that the run has failed on, if any, as of the feed's last `read`."""
    return (feed.tree.root.moved.error or {}).get("budget")
