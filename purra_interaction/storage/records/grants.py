"""Standing permissions."""

from typing import NamedTuple

from purra_interaction.base.ids import could_be_id, new_id
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import to_audit
from purra_interaction.domain.types.requests import Grant
from purra_interaction.storage.engine.query import Query, Tx, insert, param, select
from purra_interaction.storage.records import audit, lists
from purra_interaction.storage.records.rows import Scope, not_found
from purra_interaction.storage.tables import grants


class _Row(NamedTuple):
    id: str
    scope: str
    preset_id: str
    tool: str
    granted_by: str | None
    created_at: int


def _view(row: _Row) -> Grant:
    return Grant.model_validate(row._asdict() | {"created_at": moment(row.created_at)})


_c = grants.c
_listed = select(grants, _Row).order_by(_c.created_at, _c.id)
_ADD = Query[None](insert(grants), suffix=" ON CONFLICT DO NOTHING")
_ALL = Query(_listed, _Row)
_IN_SCOPE = Query(_listed.where(_c.scope == param("scope")), _Row)
_GET = Query(select(grants, _Row).where(_c.id == param("id")), _Row)
_HOLD = Query(select(grants, _Row).where(_c.id == param("id")).with_for_update(read=True), _Row)
_DELETE = Query[None](grants.delete().where(_c.id == param("id")))


def add(tx: Tx, scope: str, preset_id: str, tool: str, by: str | None) -> None:
    values = {"scope": scope, "preset_id": preset_id, "tool": tool, "granted_by": by}
    if _ADD.count(tx, id=(id := new_id("grant")), created_at=tx.now, **values):
        audit.add(tx, scope, None, [to_audit.of_grant("grant", id, preset_id, tool, by)])


def standing(tx: Tx, scope: Scope) -> list[Grant]:
    """A damaged grant is left out, so it allows nothing."""
    found = _ALL.checked(tx) if scope is None else _IN_SCOPE.checked(tx, scope=scope)
    return lists.readable(tx, "grant", found, _view)


def hold(tx: Tx, grant_id: str) -> bool:
    """Whether the grant stands. If so, it does until the transaction ends."""
    return bool(_HOLD.all(tx, id=grant_id))


def revoke(tx: Tx, scope: Scope, grant_id: str, by: str | None) -> Grant:
    grant = _GET.first(tx, id=grant_id) if could_be_id(grant_id) else None
    if grant is None or scope not in (None, grant.scope):
        raise not_found("grant", grant_id)
    if _DELETE.count(tx, id=grant_id):
        record = to_audit.of_grant("revocation", grant.id, grant.preset_id, grant.tool, by)
        audit.add(tx, grant.scope, None, [record])
    return _view(grant)
