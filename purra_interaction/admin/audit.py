"""The audit trail and erasure, for one person."""

from purra_interaction.admin.access import Match, PersonView
from purra_interaction.base import limits
from purra_interaction.domain.types.audit import AuditRecord
from purra_interaction.errors import InvalidArgument, NotAllowed, NotFound
from purra_interaction.storage.records import audit

ERASER = "erase"  # the role. Being able to see a run is not enough to destroy it


async def records(
    view: PersonView, match: Match, limit: int, after: str | None, newest_first: bool = False
) -> list[AuditRecord]:
    scopes = [None] if view.scopes is None else view.scopes
    return await view._list(lambda tx: audit.page(tx, scopes, match, limit, after, newest_first))


async def erase(
    view: PersonView,
    scope: str | None,
    run: str | None,
    conversation: str | None,
    labels: dict[str, str],
    dry_run: bool,
) -> list[str]:
    person, store = view.person, view._store
    if ERASER not in person.roles:
        raise NotAllowed(f"{person.name} may not erase. That needs the role {ERASER!r}.")
    scopes = view.narrowed(scope if scope is None else limits.check_name("scope", scope)).scopes
    if scopes == []:
        raise NotFound("There is no such scope. Check its name.")
    if scopes and len(scopes) > 1:
        raise InvalidArgument(f"Give the `scope` to erase in: one of {', '.join(scopes)}.")
    store = store.scoped(scopes[0]) if scopes else store
    return await store.erase(
        run=run, conversation=conversation, labels=labels, by=person, dry_run=dry_run
    )
