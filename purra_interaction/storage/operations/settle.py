"""Settling and cancelling a request. These compete with its expiry under the root's lock."""

from contextlib import suppress

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import to_audit
from purra_interaction.domain.journal.entries import Settled
from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.rules import settle as rules
from purra_interaction.domain.rules.settle import CheckedDecision, Settlement
from purra_interaction.domain.types.people import Person, name_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import ENDED
from purra_interaction.errors import Damaged, RequestClosed
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import asks, control
from purra_interaction.storage.operations.timers import apply_if_due, has_request_due
from purra_interaction.storage.records import audit, grants, journal, requests, rows, runs
from purra_interaction.storage.records.rows import RequestRow, Root, Scope


def request_and_schema(
    tx: Tx, scope: Scope, request_id: str, settlement: Settlement
) -> tuple[Request, Json]:
    """Read what `decision_of` needs: the request, and for an edit the schema of its tool."""
    row = rows.request(tx, scope, request_id)
    request = rows.request_view(row)
    if not (settlement.is_edit and request.call):
        return request, {}
    tools = runs.definition(tx, rows.run(tx, None, str(row.run_id)).definition).tools
    return request, next((t.parameters for t in tools if t.name == request.call.name), {})


def settle(
    tx: Tx, scope: Scope, request_id: str, settlement: Settlement, decision: CheckedDecision | None
) -> Request:
    """Store a settlement. One that is slow to check comes with its `decision` already made."""
    root, row = lock(tx, scope, request_id)
    request = rows.request_view(row)
    if root and root.status == "failed" and row.state == "cancelled" and not row.settlement:
        reason = rows.run_view(tx, rows.run(tx, scope, root.id)).reason
        raise RequestClosed(f"Request {row.id} no longer waits: run {root.id} failed. {reason}")
    if decision is None:
        decision = rules.decision_of(request, settlement, {})
    settled = rules.settle(request, _earlier(row), settlement, decision, tx.now)
    if settled is None:
        return request
    if root is None:
        assert isinstance(settled, Settled)  # one person answers a question
        requests.settle(tx, settled, tx.now)
    else:
        new = rules.entries_for(settled, root.status, len(requests.waiting(tx, root.id)))
        # Most settlements need no transcript, so their cost does not grow with the run's length.
        tree = journal.load(tx, root, then=new) if rules.changes_summary(request) else None
        journal.append(tx, root, new, tx.now, tree)
    edit = request.votes[0].arguments if request.votes else None
    record = to_audit.of_decision(settled, row.opened().body, edit)
    audit.add(tx, row.scope, row.root_id or row.id, [record])
    if not isinstance(settled, Settled):
        return rows.request_view(rows.request(tx, scope, request_id))
    if request.call and settled.decision.get("remember") == "always":
        grants.add(tx, request.scope, request.agent_path[-1], request.call.name, settled.by)
    return rows.request_view(requests.as_settled(row, settled, tx.now))


def rehearse(
    tx: Tx, scope: Scope, request_id: str, settlement: Settlement, decision: CheckedDecision
) -> None:
    """Raise what is wrong with a settlement, and store nothing."""
    row = rows.request(tx, scope, request_id)
    rules.settle(rows.request_view(row), _earlier(row), settlement, decision, tx.now)


def _earlier(row: RequestRow) -> rules.Earlier:
    entries = [entry for entry, _ in row.so_far().cast]
    if settled := row.settled():
        entries.append(settled)
    return rules.Earlier(entries, row.opened().body.get("call", {}).get("arguments"))


def cancel(tx: Tx, scope: Scope, request_id: str, by: Person | None) -> Request:
    try:
        root, row = lock(tx, scope, request_id)
    except Damaged:
        root, row = control.lock_damaged(tx, scope, request_id)
    if root and root.status == "cancelled":
        return rows.request_view(row)
    if row.state == "cancelled" and not _run_goes_on(tx, root, row):
        return rows.request_view(row)
    if row.state in ("resumed", "expired", "cancelled"):
        fix = f" To cancel its run {row.run_id}, use run.cancel()." if row.run_id else ""
        raise RequestClosed(f"Request {row.id} is no longer pending: it is {row.state}.{fix}")
    if root is None:
        with suppress(Damaged):
            eligibility.check(rows.request_view(row), by, "cancel")
            if row.state == "waiting":
                audit.add(
                    tx, row.scope, row.id, to_audit.of_cancellation(row.opened(), name_of(by))
                )
        asks.refuse_held(tx, row.id)
        requests.move(tx, row.id, "cancelled")
    else:
        control.cancel(tx, None, root.id, by)
    return rows.request_view(rows.request(tx, scope, request_id))


def _run_goes_on(tx: Tx, root: Root | None, row: RequestRow) -> bool:
    """Whether a cancelled request's run is live, as when a move has replaced the request."""
    if root is None or root.status in ENDED:
        return False
    return rows.run(tx, None, str(row.run_id), salvage=True).status not in ENDED


def lock(tx: Tx, scope: Scope, request_id: str) -> tuple[Root | None, RequestRow]:
    """Lock the request's tree, if it has one. Returns both after any expiry that is due."""
    root_id = rows.request(tx, scope, request_id).root_id
    if root_id:
        tx.read_ahead(
            lambda: rows.root(tx, scope, root_id, lock=True),
            lambda: has_request_due(tx, root_id),
            lambda: rows.request(tx, scope, request_id),
            lambda: requests.waiting(tx, root_id),  # for a settlement
        )
        root = apply_if_due(tx, rows.root(tx, scope, root_id, lock=True))
        return root, rows.request(tx, scope, request_id)
    return None, asks.lock(tx, scope, request_id)
